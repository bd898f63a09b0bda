"""The empty model that `--backbone` and `--detail` describe."""

import os
from collections.abc import Collection
from pathlib import Path

from real_jax.classifier import model as models
from real_jax.classifier import store
from real_jax.classifier.model import Model
from real_jax.classifier.scoring import DEFAULT_WIDTH
from real_jax.features import feature_map
from real_jax.models.backbone import digest, flatten
from real_jax.models.pretrained import loading
from real_jax.support.errors import UsageError

DEFAULT_BACKBONE = "facebook/dinov2-small"


def empty_model(backbone: store.Folder | None, detail: str | None, trust: Collection[str]) -> Model:
    """Returns a model of no photos, on pretrained weights, a run's workdir or another model."""
    name = os.path.expanduser(backbone or DEFAULT_BACKBONE)
    folder = Path(name)
    is_run = (folder / feature_map.FILE_NAME).is_file()
    if detail and (is_run or store.exists(folder)):
        raise UsageError(f"{name} has its own way of viewing photos. Leave --detail out.")
    if store.exists(folder):
        other = store.load(folder, trust)
        if other.ridge.gamma:  # A run's, which is too small for a few photos.
            return models.empty(feature_map.with_views(other.feature_map), other.source)
        return models.emptied(other)
    if is_run:
        mapping = feature_map.load(folder / feature_map.FILE_NAME, trust=trust)
        return models.empty(feature_map.with_views(mapping), f"the run {folder.resolve().name}")
    if folder.is_dir() and not loading.holds_weights(folder):
        raise UsageError(
            f"{folder} is neither a finished run (no {feature_map.FILE_NAME}), a model "
            f"(no {store.FILE_NAME}) nor pretrained weights (no {loading.WEIGHTS})."
        )
    mapping = feature_map.of_pretrained(name, DEFAULT_WIDTH, detail)
    return models.empty(mapping, folder.resolve().name if folder.exists() else name)


def check_same(
    folder: store.Folder,
    model: Model,
    backbone: store.Folder | None,
    detail: str | None,
    trust: Collection[str],
) -> None:
    """Refuses a backbone or a detail that is not the one that an existing model holds."""
    named = empty_model(backbone, detail, trust)
    # Left out, the detail is the model's own, so then only the weights can differ.
    is_same = named.map_digest == model.map_digest or (
        detail is None and _weights_digests(named) == _weights_digests(model)
    )
    if not is_same:
        raise UsageError(
            f"{folder} was learned with {model.source}, and the weights or settings of "
            f"{named.source} are not those that it holds. Leave --backbone and --detail out, or "
            "learn a new model."
        )


def _weights_digests(model: Model) -> list[str]:
    """Without a ViT's position embeddings, which are resampled to the size of the views."""
    weights = (flatten(branch.backbone.variables) for branch in model.feature_map.branches)
    return [digest({k: w[k] for k in w if k != "params/positions"}) for w in weights]
