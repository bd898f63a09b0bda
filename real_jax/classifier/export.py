"""A model as one ONNX file, from pixels to probabilities. docs/backbones.md describes the file."""

import dataclasses
import functools
import json
import logging
import os
from collections.abc import Callable, Collection
from typing import Any
from unittest import mock

import flax.linen as nn
import jax
import jax.extend
import jax.numpy as jnp

from real_jax.classifier import store
from real_jax.classifier.live import Classifier, Snapshot
from real_jax.features import views
from real_jax.features.branch import Branch, embed
from real_jax.support import files
from real_jax.support.errors import UsageError

_OPSET = 21


def export(
    model: store.Folder, path: str | os.PathLike[str], *, trust: Collection[str] = ()
) -> None:
    """Writes a model as an ONNX file, with its class names and preprocessing in the metadata.

    Args:
        model: The model's folder.
        path: The file to write or replace. Its name ends in `.onnx`.
        trust: The `module:attribute` names of your own backbones that the model may import.
    """
    if not os.fspath(path).lower().endswith(".onnx"):
        raise UsageError(f"The name of the file must end in .onnx, and {path} does not.")
    snapshot = Classifier(model, trust=trust).snapshot()
    first, *others = snapshot.model.feature_map.branches
    if any(_preprocessing(branch) != _preprocessing(first) for branch in others):
        raise UsageError("This model cannot be exported, as its backbones take different inputs.")

    size, count = first.backbone.preprocessing.size, first.views.most if first.views else 1
    onnx = _convert(_predicting(snapshot), jax.ShapeDtypeStruct((count, size, size, 3), jnp.uint8))
    metadata = {
        "classes": snapshot.classes,
        "threshold": snapshot.model.threshold,
        "preprocessing": _preprocessing(first),
    }
    for key, value in metadata.items():
        onnx.metadata_props.add(key=key, value=json.dumps(value))
    files.write_whole(files.locate(path), onnx.SerializeToString())


def _predicting(snapshot: Snapshot) -> Callable[[jax.Array], Any]:
    mapping, scorer = snapshot.model.feature_map, snapshot.scorer

    def predict(pixels: jax.Array) -> tuple[jax.Array, jax.Array]:
        by_view = [embed(b.backbone, b.pooling, pixels, jnp.float32) for b in mapping.branches]
        features: Any = jnp.concatenate(by_view, axis=1).mean(axis=0, keepdims=True)
        scores = scorer.scores(mapping.scaling(features))[0]
        return jax.nn.softmax(scorer.sharpness * scores), scores

    return predict


def _preprocessing(branch: Branch) -> dict[str, Any]:
    """What the caller has to do to a photo. The graph standardises the pixels itself."""
    settings = branch.backbone.preprocessing
    shared = {"size": settings.size, "interpolation": settings.interpolation}
    if branch.views is None:
        return {**shared, "resize": settings.resize, "crop": settings.crop}
    return {**shared, "reducing_gap": views.REDUCING_GAP, **dataclasses.asdict(branch.views)}


def _convert(function: Callable[[jax.Array], Any], pixels: jax.ShapeDtypeStruct) -> Any:
    try:
        import jax2onnx
    except ImportError:
        raise UsageError("Exporting needs an extra: pip install 'real_jax[onnx]'") from None
    logging.getLogger("jax2onnx").setLevel(logging.ERROR)  # It warns of plugins that we never use.

    # The exporter swaps Flax's and JAX's functions for its own, which take fewer arguments. A
    # function that is traced beforehand has nothing but primitives left to swap.
    with mock.patch.object(nn, "max_pool", _max_pool_by_slices):
        traced = jax.make_jaxpr(function)(pixels)
    try:
        return jax2onnx.to_onnx(
            jax.extend.core.jaxpr_as_fun(traced),
            [pixels],
            model_name="real_jax",
            opset=_OPSET,
            input_names=["pixels"],
            output_names=["probabilities", "scores"],
        )
    except NotImplementedError as error:
        raise UsageError(
            f"The backbone has an operation that cannot be exported: {error}"
        ) from error


def _max_pool_by_slices(
    x: jax.Array, window_shape: Any, strides: Any = (1, 1), padding: Any = "VALID"
) -> jax.Array:
    """The exporter turns a max-pool into one over four axes, which ONNX Runtime refuses."""
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[1:-1], window_shape, strides, padding)
    x = jnp.pad(x, [(0, 0), *padding, (0, 0)], constant_values=jnp.finfo(x.dtype).min)
    for axis, (window, stride) in enumerate(zip(window_shape, strides, strict=True), 1):
        starts = x.shape[axis] - window + 1
        shifts = [jax.lax.slice_in_dim(x, i, starts + i, stride, axis) for i in range(window)]
        x = functools.reduce(jnp.maximum, shifts)
    return x
