"""The products of one chunk of rows: the only part of the kernel that runs on a TPU."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from real_jax.analytic import float64, symmetric
from real_jax.analytic.rows import Faults, Rows, find_faults, scale_by_root_weights
from real_jax.analytic.symmetric import Array, Tiles


class Products(NamedTuple):
    """Weighted sums over the rows Z = X - centre. Centred, they lose fewer digits."""

    centre: Array  # [dim]
    gram_tiles: Tiles  # ZᵀZ
    cross: Array  # ZᵀY, [dim, num_classes]
    row_sum: Array  # [dim]
    target_sum: Array  # [num_classes]
    counts: Array  # The sum of |Y|, [num_classes].
    total_weight: Array
    faults: Faults


@functools.partial(jax.jit, static_argnames=("num_classes", "dtype", "axis_name"))
def row_products(
    x: jax.Array,
    y: jax.Array,
    weights: jax.Array,
    *,
    num_classes: int,
    dtype: Any = jnp.float32,
    axis_name: Hashable = (),
) -> Products:
    """Multiplies in `dtype` at HIGHEST precision, and sums over the devices along `axis_name`."""
    total = functools.partial(jax.lax.psum, axis_name=axis_name)
    rows = Rows(x, y, weights)
    faults = find_faults(rows, num_classes)
    if dtype == jnp.float64:
        faults = faults._replace(x=float64.refuse_tpu(faults.x))
    x, y = scale_by_root_weights(rows, num_classes, dtype)
    weights = weights.astype(dtype)
    root = jnp.sqrt(weights)

    total_weight = total(weights.sum())
    centre = total(symmetric.matmul(root, x)) / jnp.where(total_weight > 0, total_weight, 1)
    centred = x - root[:, None] * centre
    return Products(
        centre=centre,
        gram_tiles=symmetric.symmetrise(total(symmetric.gram(symmetric.split_columns(centred)))),
        cross=total(symmetric.matmul(centred.T, y)),
        row_sum=total(symmetric.matmul(root, centred)),
        target_sum=total(symmetric.matmul(root, y)),
        counts=total(symmetric.matmul(root, jnp.abs(y))),
        total_weight=total_weight,
        faults=Faults(*(total(fault.astype(jnp.int32)) for fault in faults)),
    )
