"""One backbone, and how its outputs become an image's features."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.networks import pooled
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
    """One backbone, and how its outputs become features."""

    backbone: Backbone
    pooling: Pooling = Pooling()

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
        }


def embed(backbone: Backbone, pooling: Pooling, images: jax.Array, dtype: Any) -> jax.Array:
    """uint8 [n, size, size, 3] as float32 [n, dim]. Pure, so it can be jitted."""
    module = backbones.build(backbone.architecture, dtype)
    inputs = backbone.preprocessing.standardise(images.astype(jnp.float32) / 255)
    views = [inputs, inputs[:, :, ::-1]] if pooling.mirror else [inputs]
    stages: Any = module.apply(backbone.variables, jnp.concatenate(views), False)
    features = _pool(stages, pooling.grids) if pooling.grids else pooled(stages)
    return features.reshape(len(views), len(images), -1).mean(axis=0)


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
    count, side = len(stage), stage.shape[1] // grid
    cells = stage.astype(jnp.float32).reshape(count, grid, side, grid, side, -1)
    return cells.mean(axis=(2, 4)).reshape(count, -1)
