"""Everything between an image and the row that the classifier sees, as one storable value."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from real_jax.features.extraction import Pooling, Scaling
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.preprocessing import Preprocessing
from real_jax.support import files
from real_jax.support.errors import UsageError

FILE_NAME = "feature_map.safetensors"
_FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Branch:
    """One backbone, and how its outputs become features."""

    backbone: Backbone
    pooling: Pooling


@dataclasses.dataclass(frozen=True)
class FeatureMap:
    """X = ReLU(scaling(the features of all branches, side by side) · buffer)."""

    branches: tuple[Branch, ...]
    scaling: Scaling
    buffer: np.ndarray


def to_arrays(feature_map: FeatureMap) -> dict[str, np.ndarray]:
    (branch,) = feature_map.branches
    backbone = branch.backbone
    description = {
        "format": _FORMAT,
        "architecture": dict(backbone.architecture),
        "preprocessing": dataclasses.asdict(backbone.preprocessing),
        "pooling": dataclasses.asdict(branch.pooling),
    }
    return {
        "description": np.frombuffer(json.dumps(description, sort_keys=True).encode(), np.uint8),
        "buffer": feature_map.buffer,
        **backbones.flatten({"backbone": backbone.variables, "scaling": vars(feature_map.scaling)}),
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> FeatureMap:
    tree = backbones.unflatten(arrays)
    description = json.loads(tree["description"].tobytes(), object_hook=_with_tuples)
    if description["format"] > _FORMAT:
        raise UsageError("This feature map was stored by a later release. Upgrade real_jax.")
    preprocessing = Preprocessing(**description["preprocessing"])
    backbone = Backbone(description["architecture"], preprocessing, tree["backbone"])
    return FeatureMap(
        (Branch(backbone, Pooling(**description["pooling"])),),
        Scaling(**tree["scaling"]),
        tree["buffer"],
    )


def digest(feature_map: FeatureMap) -> str:
    """A SHA-256 of all of it: equal digests mean equal rows."""
    return backbones.digest(to_arrays(feature_map))


def save(path: epath.PathLike, feature_map: FeatureMap) -> None:
    files.write_whole(path, safetensors.numpy.save(to_arrays(feature_map)))


def load(path: epath.PathLike) -> FeatureMap:
    try:
        return from_arrays(safetensors.numpy.load(epath.Path(path).read_bytes()))
    except (KeyError, safetensors.SafetensorError) as error:
        raise UsageError(f"{path} cannot be read as a feature map ({error}).") from error


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
