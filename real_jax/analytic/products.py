"""The products of one chunk of rows: the only part of the kernel that runs on a TPU."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from real_jax.analytic import float64, symmetric
from real_jax.analytic.rows import Faults, Rows, find_faults, scale_by_root_weights
from real_jax.analytic.symmetric import Array, Tiles

_FLOAT32_RANGE = 2.0**45  # Squares of entries from its inverse up to it sum safely in float32.


class Products(NamedTuple):
    """Weighted sums over the rows Z = X - centre. Centred, they lose fewer digits."""

    centre: Array  # [dim]
    gram_tiles: Tiles  # ZᵀZ
    squares: Array  # The diagonal of ZᵀZ, [dim].
    cross: Array  # ZᵀY, [dim, num_classes]
    is_finite: Array  # Whether ZᵀY is.
    row_sum: Array  # [dim]
    target_sum: Array  # [num_classes]
    counts: Array  # The sum of |Y|, [num_classes].
    total_weight: Array
    faults: Faults
    out_of_range: Array  # Whether float32 products of these rows overflow or underflow.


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
    used = weights[:, None] != 0
    weights = weights.astype(dtype)
    root = jnp.sqrt(weights)
    out_of_range = _leaves_range(x, used & (rows.x != 0)) | _leaves_range(root[:, None], used)
    if rows.y.ndim == 2:
        out_of_range |= _leaves_range(y, used & (rows.y != 0))

    total_weight = total(weights.sum())
    centre = total(symmetric.matmul(root, x)) / jnp.where(total_weight > 0, total_weight, 1)
    centred = x - root[:, None] * centre
    gram = symmetric.symmetrise(total(symmetric.gram(symmetric.split_columns(centred))))
    cross = total(symmetric.matmul(symmetric.transposed(y), centred).T)
    return Products(
        centre=centre,
        gram_tiles=gram,
        squares=symmetric.diagonal(gram),
        cross=cross,
        is_finite=jnp.isfinite(cross).all(),
        row_sum=total(symmetric.matmul(root, centred)),
        target_sum=total(symmetric.matmul(root, y)),
        counts=total(symmetric.matmul(root, jnp.abs(y))),
        total_weight=total_weight,
        faults=Faults(*(total(fault.astype(jnp.int32)) for fault in faults)),
        out_of_range=total(out_of_range.astype(jnp.int32)),
    )


def _leaves_range(columns: jax.Array, is_nonzero: jax.Array) -> jax.Array:
    largest = jnp.abs(columns).max(axis=0)
    too_small = is_nonzero.any(axis=0) & (largest < 1 / _FLOAT32_RANGE)
    return (too_small | (largest > _FLOAT32_RANGE)).any()
