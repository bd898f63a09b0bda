"""Everything between an image and the row that a classifier sees, as one storable value.

docs/backbones.md describes the file.
"""

import dataclasses
import functools
import json
from collections.abc import Collection, Iterable
from typing import Any

import jax
import numpy as np
from etils import epath

from real_jax.features.branch import Branch
from real_jax.features.embedder import Embedder
from real_jax.features.scaling import Scaling
from real_jax.features.views import DEFAULT_DETAIL, DETAILS, Views, side_at
from real_jax.models import backbone as backbones
from real_jax.models.buffer import expand, random_buffer
from real_jax.models.pretrained import loading
from real_jax.support import archive
from real_jax.support.errors import Damaged, UsageError

FILE_NAME = "feature_map.safetensors"
FORMAT = 2


@dataclasses.dataclass(frozen=True)
class FeatureMap:
    """An image's row is ReLU(scaling(the features of all branches, side by side) · buffer)."""

    branches: tuple[Branch, ...]
    scaling: Scaling
    buffer: np.ndarray

    def rows(self, features: np.ndarray) -> jax.Array:
        """Turns the branches' features, [n, dim], into rows, [n, width]."""
        return expand(self.scaling(features), self.buffer)

    def rows_of(self, images: Iterable[Any]) -> jax.Array:
        """Turns images (paths, bytes, PIL images or arrays) into rows, [n, width].

        Each call compiles the backbones. For many calls, keep an `Embedder` and use `rows`.
        """
        return self.rows(Embedder(self.branches).of_images(images))


def build(
    branches: Iterable[Branch], width: int, seed: int = 0, scaling: Scaling | None = None
) -> FeatureMap:
    """Returns the feature map whose rows are `width` wide. `seed` draws its random buffer."""
    branches = tuple(branches)
    scaling = scaling or Scaling.identity(sum(branch.dim() for branch in branches))
    return FeatureMap(branches, scaling, random_buffer(len(scaling.mean), width, seed))


def of_pretrained(name_or_folder: str, width: int, detail: str | None = None) -> FeatureMap:
    """Returns a feature map that shows the whole of each photo to published weights.

    Args:
        name_or_folder: What `pretrained.loading.load` takes.
        width: The width of a row.
        detail: "low", "medium" or "high", the default. Less detail takes less time.
    """
    if (detail := detail or DEFAULT_DETAIL) not in DETAILS:
        raise UsageError(f"The detail must be one of {', '.join(DETAILS)}, and not {detail!r}.")
    backbone = loading.load(name_or_folder, functools.partial(side_at, detail))
    return build([Branch(backbone, views=Views())], width)


def with_views(feature_map: FeatureMap) -> FeatureMap:
    """Returns a run's feature map, changed to see the whole of each photo and not its centre."""
    branches = (dataclasses.replace(branch, views=Views()) for branch in feature_map.branches)
    return dataclasses.replace(feature_map, branches=tuple(branches))


def save(path: epath.PathLike, feature_map: FeatureMap) -> None:
    """Writes the file whole, or not at all."""
    archive.save(path, *_stored(feature_map))


def load(path: epath.PathLike, *, trust: Collection[str] = ()) -> FeatureMap:
    """Reads a feature map of any format so far.

    Args:
        path: The file.
        trust: The `module:attribute` names of the user's own backbones that the file may use.
            Using one imports it, which runs its code, so a file that names any other is refused.
    """
    arrays, description = archive.load(path)
    try:
        if (version := description.pop("format")) > FORMAT:
            raise UsageError(f"{path} was stored by a later release. Upgrade real_jax.")
        tree = backbones.unflatten(arrays)
        if version == 1:
            description, tree["branch0"] = {"branches": [description]}, tree["backbone"]
        branches = tuple(
            Branch.from_description(described, tree.get(f"branch{index}", {}))
            for index, described in enumerate(description["branches"])
        )
        kinds = [branch.backbone.architecture["kind"] for branch in branches]
        feature_map = FeatureMap(branches, Scaling(**tree["scaling"]), tree["buffer"])
    except (AttributeError, KeyError, TypeError) as error:
        raise Damaged(f"{path} cannot be read as a feature map ({error!r:.80}).") from error
    for kind in kinds:
        if kind not in (*backbones.KINDS, *([trust] if isinstance(trust, str) else trust)):
            raise UsageError(
                f"{path} uses the backbone {kind!r:.200}, and importing that runs its code. "
                "If you trust it, give its name with --trust (in Python, trust=)."
            )
    return feature_map


def digest(feature_map: FeatureMap) -> str:
    """Returns a SHA-256 of all of it: equal digests mean equal rows."""
    arrays, description = _stored(feature_map)
    text = json.dumps(description, sort_keys=True).encode()
    return backbones.digest({**arrays, "description": np.frombuffer(text, np.uint8)})


def _stored(feature_map: FeatureMap) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """In the earliest format that can hold it, so that its digest never changes."""
    first, *others = branches = feature_map.branches
    if others or first.views:
        description = {"format": 2, "branches": [branch.describe() for branch in branches]}
        tree = {f"branch{i}": branch.backbone.variables for i, branch in enumerate(branches)}
    else:
        description = {"format": 1, **first.describe()}
        tree = {"backbone": first.backbone.variables}
    arrays = backbones.flatten({**tree, "scaling": vars(feature_map.scaling)})
    return {**arrays, "buffer": feature_map.buffer}, description
