"""One backbone, and how its outputs become an image's features."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from real_jax.features.views import Views
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.networks import pooled
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Pooling:
    """How a backbone's outputs become one row.

    Attributes:
        grids: For each stage, the side of the grid of cells that it is averaged over; 0 leaves
            it out. Each stage then gets unit length. If empty, the last stage's plain average.
        mirror: Whether to average with the features of the mirrored image.
    """

    grids: tuple[int, ...] = ()
    mirror: bool = False


@dataclasses.dataclass(frozen=True)
class Branch:
    """One backbone, what it is shown of an image, and how its outputs become features.

    Without `views`, it is shown the one square that its own preprocessing gives, as in a run.
    """

    backbone: Backbone
    pooling: Pooling = Pooling()
    views: Views | None = None

    @classmethod
    def from_description(cls, described: Mapping[str, Any], variables: Any) -> "Branch":
        """Returns the branch that `describe` described, with these weights."""
        parts = {name: backbones.with_tuples(fields) for name, fields in described.items()}
        return cls(
            Backbone(parts["architecture"], Preprocessing(**parts["preprocessing"]), variables),
            Pooling(**parts["pooling"]),
            Views(**parts["views"]) if "views" in parts else None,
        )

    def inputs(self, image: Image.Image) -> np.ndarray:
        """Returns what the backbone is shown of an RGB image: uint8 [views, size, size, 3]."""
        preprocessing = self.backbone.preprocessing
        if self.views is None:
            return preprocessing.fit(image)[None]
        return self.views.cut(image, preprocessing)

    def dim(self) -> int:
        """Returns the number of features. It computes none, and so needs no weights."""

        def features(images: jax.Array) -> jax.Array:
            module = backbones.build(self.backbone.architecture)
            variables = self.backbone.variables or module.init(
                jax.random.key(0), images.astype(jnp.float32), False
            )
            backbone = dataclasses.replace(self.backbone, variables=variables)
            return embed(backbone, self.pooling, images, jnp.float32)

        size = self.backbone.preprocessing.size
        images = jax.ShapeDtypeStruct((1, size, size, 3), jnp.uint8)
        return jax.eval_shape(features, images).shape[1]

    def describe(self) -> dict[str, Any]:
        """Returns everything but the weights, as plain JSON values."""
        return {
            "architecture": dict(self.backbone.architecture),
            "preprocessing": dataclasses.asdict(self.backbone.preprocessing),
            "pooling": dataclasses.asdict(self.pooling),
            **({"views": dataclasses.asdict(self.views)} if self.views else {}),
        }


def embed(backbone: Backbone, pooling: Pooling, images: jax.Array, dtype: Any) -> jax.Array:
    """Turns uint8 [n, size, size, 3] into float32 [n, dim]. It is pure, so it can be jitted."""
    module = backbones.build(backbone.architecture, dtype)
    inputs = backbone.preprocessing.standardise(images.astype(jnp.float32) / 255)
    copies = [inputs, inputs[:, :, ::-1]] if pooling.mirror else [inputs]
    stages: Any = module.apply(backbone.variables, jnp.concatenate(copies), False)
    features = _pool(stages, pooling.grids) if pooling.grids else pooled(stages)
    return features.reshape(len(copies), images.shape[0], -1).mean(axis=0)


def _pool(stages: list[jax.Array], grids: tuple[int, ...]) -> jax.Array:
    if len(grids) != len(stages) or not any(grids):
        raise UsageError(
            f"analytic.grids needs one number for each of the backbone's {len(stages)} stages, "
            f"not all 0, and has {grids}."
        )
    parts = []
    for stage, grid in zip(stages, grids, strict=True):
        if grid == 0:
            continue
        part = pooled([stage]) if grid == 1 else _cell_means(stage, grid)
        parts.append(part / (jnp.linalg.norm(part, axis=-1, keepdims=True) + 1e-12))
    return jnp.concatenate(parts, axis=-1)


def _cell_means(stage: jax.Array, grid: int) -> jax.Array:
    if stage.ndim != 4 or stage.shape[1] % grid:
        raise UsageError(f"analytic.grids: {grid} does not divide a stage of {stage.shape[1:-1]}.")
    count, side = stage.shape[0], stage.shape[1] // grid
    cells = stage.astype(jnp.float32).reshape(count, grid, side, grid, side, -1)
    return cells.mean(axis=(2, 4)).reshape(count, -1)
