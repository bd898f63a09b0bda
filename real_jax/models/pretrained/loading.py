"""The table of pretrained architectures, each with the function that converts its weights."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

import safetensors

from real_jax.models.backbone import Backbone
from real_jax.models.pretrained import resnets, vits
from real_jax.models.pretrained.checkpoint import SHARD_INDEX, WEIGHTS, Checkpoint
from real_jax.support.errors import UsageError

# By timm's `architecture` or transformers' `model_type`.
CONVERTERS: dict[str, Callable[[Checkpoint], Backbone]] = {
    **{f"resnet{depth}": resnets.from_timm for depth in (18, 34, 50, 101, 152)},
    "resnet": resnets.from_transformers,
    "torchvision": resnets.from_torchvision,
    "vit": vits.from_vit,
    "dinov2": vits.from_dinov2,
    "clip": vits.from_clip,
    "clip_vision_model": vits.from_clip,
    "siglip": vits.from_siglip,
    "siglip_vision_model": vits.from_siglip,
}


def load(source: str | os.PathLike[str], side: int | Callable[[int, int], int] = 0) -> Backbone:
    """Returns a published network, with its own preprocessing.

    Args:
        source: A name on the Hugging Face hub, a folder with the files of a hub repository, or a
            safetensors file with a ResNet in torchvision's layout.
        side: If given, the input size, to which the whole central square is then resized. It may
            also be a function of the published size and of the side of a patch (1 in a ResNet).
    """
    backbone = _convert(os.fspath(source))
    preprocessing, variables = backbone.preprocessing, backbone.variables
    patch = backbone.architecture.get("patch", 1)
    if side := side(preprocessing.size, patch) if callable(side) else side:
        if side % patch:
            raise UsageError(f"The input size of {source} must be a multiple of {patch}: {side}.")
        preprocessing = dataclasses.replace(preprocessing, size=side, resize=side)
    if backbone.architecture["kind"] == "vit":
        variables = vits.with_grid(variables, preprocessing.size // patch)
    return Backbone(backbone.architecture, preprocessing, variables)


def holds_weights(path: Path) -> bool:
    """Tells whether a local file or folder is one for `load`."""
    return path.is_file() or (path / WEIGHTS).exists() or (path / SHARD_INDEX).exists()


def _convert(source: str) -> Backbone:
    checkpoint = Checkpoint(source)
    try:
        config = checkpoint.config or {"architecture": "torchvision"}
        kind = config.get("architecture") or config.get("model_type")
        if kind not in CONVERTERS:
            kinds = ", ".join(CONVERTERS)
            raise ValueError(f"its architecture is {kind}, and the supported ones are {kinds}")
        return CONVERTERS[kind](checkpoint)
    except UsageError:
        raise
    except (KeyError, OSError, ValueError, safetensors.SafetensorError) as error:
        cause = f"its files lack {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"Cannot load the backbone {source}: {cause}.") from error
