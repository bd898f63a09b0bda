"""Adding rows to statistics, and statistics to each other."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from real_jax.analytic import conditioning, float64, symmetric
from real_jax.analytic.forms import Statistics, check_same_shape, check_statistics
from real_jax.analytic.products import Products, row_products
from real_jax.analytic.rows import Rows, as_rows, padded_chunks, raise_faults
from real_jax.analytic.symmetric import Array

ROWS_A_PRODUCT = 2048  # The most that one device sums before float64 takes over.
_DTYPES = {"float32": np.float32, "float64": np.float64}
_SUBTRACTION_SLACK = 1e-5  # Well above what float32 sums of the same rows can differ by.


def accumulate(
    statistics: Statistics,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    products: Literal["float32", "float64"] = "float32",
    forgetting: ArrayLike = 1.0,
) -> Statistics:
    """Returns the statistics with these rows added. Call it outside jit.

    Args:
        statistics: The statistics so far, which are left as they are.
        x: The features, [n, dim]. If they are sharded by rows with a `NamedSharding`, each device
            multiplies its own rows; every process must then call, and all get the same result.
        y: Integer labels [n], or targets [n, num_classes]. With one output, float targets [n].
        weights: A weight for each row, [n]. A row of weight 0 is padding, and has no effect.
        products: The type in which chunks of rows are multiplied. They are summed in float64.
            Rows that are too large or too small for float32 products are multiplied in float64.
        forgetting: A factor in (0, 1], or one for each row, by which each row discounts all rows
            before it.
    """
    check_statistics(statistics)
    if products not in _DTYPES:
        raise ValueError(f'products must be "float32" or "float64", not {products!r}.')
    rows = as_rows(x, y, weights, statistics.dim, statistics.num_classes, forgetting)
    _refuse_trace(rows)
    if len(rows.x) == 0:
        return statistics
    if rows.forgetting is not None:
        statistics, rows = _apply_forgetting(statistics, rows, _DTYPES[products])
    if products == "float32":
        with contextlib.suppress(FloatingPointError):
            return _add_rows(statistics, _narrow(rows), np.float32)
    return _add_rows(statistics, rows, np.float64)


def discount(statistics: Statistics, factor: float) -> Statistics:
    """Returns the statistics with the weight of every row multiplied by a factor in [0, 1]."""
    check_statistics(statistics)
    if np.ndim(factor) != 0 or not 0 <= factor <= 1:
        raise ValueError(f"The factor must be a number in [0, 1], not {factor}.")
    factor = float(factor)
    with jax.enable_x64(True):
        gram, cross = jax.tree.map(lambda array: array * factor, statistics.large_sums())
    return Statistics(
        gram_tiles=gram,
        cross=cross,
        counts=statistics.counts * factor,
        total_weight=statistics.total_weight * factor,
        rounding=statistics.rounding * factor,
        has_float32_products=statistics.has_float32_products,
    )


def merge(a: Statistics, b: Statistics) -> Statistics:
    """Returns the statistics of the rows of both."""
    return _combine(np.add, a, b)


def subtract(a: Statistics, b: Statistics) -> Statistics:
    """Returns the statistics of the rows of `a` without those of `b`, which must be among them."""
    rest = _combine(np.subtract, a, b)
    before, after = _never_negative_sums(a), _never_negative_sums(rest)
    slack = _SUBTRACTION_SLACK * before
    slack[: a.dim] += 100 * rest.rounding
    if (after < -slack).any():
        raise ValueError(
            "The statistics to subtract hold rows that the others do not. "
            "Subtract only rows that were added, with the same labels and weights."
        )
    return rest


def mean_square_norm(statistics: Statistics) -> float:
    """Returns the weighted mean of the rows' squared norms, which is the scale for gamma."""
    check_statistics(statistics)
    if statistics.total_weight <= 0:
        raise ValueError("These statistics hold no rows. Use `accumulate` first.")
    return float(_gram_diagonal(statistics).sum() / statistics.total_weight)


def total_rounding(statistics: Statistics) -> np.ndarray:
    """The rounding of the products and of the float64 sum that holds them."""
    squares = _gram_diagonal(statistics)
    return np.hypot(statistics.rounding, conditioning.rounding_of_sums(squares, np.float64))


def _gram_diagonal(statistics: Statistics) -> np.ndarray:
    return np.concatenate([np.asarray(row[-1]).diagonal() for row in statistics.gram_tiles])


def _never_negative_sums(statistics: Statistics) -> np.ndarray:
    squares = _gram_diagonal(statistics)
    return np.concatenate([squares, statistics.counts, [statistics.total_weight]])


def _combine(operation: np.ufunc, a: Statistics, b: Statistics) -> Statistics:
    check_statistics(a)
    check_same_shape(a, b)
    return Statistics(
        gram_tiles=jax.tree.map(operation, a.gram_tiles, b.gram_tiles),
        cross=operation(a.cross, b.cross),
        counts=operation(a.counts, b.counts),
        total_weight=float(operation(a.total_weight, b.total_weight)),
        rounding=np.hypot(total_rounding(a), total_rounding(b)),
        has_float32_products=a.has_float32_products or b.has_float32_products,
    )


def _apply_forgetting(statistics: Statistics, rows: Rows, dtype: Any) -> tuple[Statistics, Rows]:
    """Discounts the statistics by all rows, and each row's weight by the rows after it."""
    weights = rows.weights
    if isinstance(weights, jax.Array) and not weights.is_fully_addressable:
        weights = multihost_utils.process_allgather(weights, tiled=True)
    weights = np.asarray(weights, float)
    factors = np.where(weights != 0, rows.forgetting, 1.0).astype(float)
    if not ((factors > 0) & (factors <= 1)).all():
        raise ValueError("forgetting must lie in (0, 1].")
    discounts = np.append(np.cumprod(factors[::-1])[::-1], 1)
    is_negligible = discounts[1:] < float(np.finfo(dtype).eps) ** 2  # Products might underflow.
    weights = np.where(is_negligible & (weights > 0), 0, weights * discounts[1:])
    return discount(statistics, discounts[0]), Rows(rows.x, rows.y, weights)


def _narrow(rows: Rows) -> Rows:
    """Rounds 64-bit host arrays to float32, or raises FloatingPointError if they do not fit."""

    def narrow(array: Array) -> Array:
        is_wide = isinstance(array, np.ndarray) and array.dtype.itemsize > 4
        return array.astype(np.float32) if is_wide else array

    with np.errstate(over="raise", under="raise"):
        return Rows(*map(narrow, rows))


def _add_rows(statistics: Statistics, rows: Rows, dtype: Any) -> Statistics:
    is_sharded = isinstance(rows.x, jax.Array) and len(rows.x.sharding.device_set) > 1
    multiply = _sharded_products if is_sharded else _local_products
    needs_x64 = dtype == np.float64 or any(array.dtype.itemsize == 8 for array in rows[:3])
    with jax.enable_x64(needs_x64):
        for index, chunk in enumerate(multiply(rows, statistics.num_classes, dtype)):
            _refuse_trace(chunk)
            chunk = jax.tree.map(lambda array: array.addressable_data(0), chunk)
            raise_faults(jax.device_get(chunk.faults), rows, statistics.num_classes)
            if dtype == np.float32 and np.asarray(chunk.out_of_range):
                raise FloatingPointError
            statistics = _add_products(statistics, chunk, in_place=index > 0)
    return statistics


def _add_products(statistics: Statistics, chunk: Products, in_place: bool) -> Statistics:
    """Adds a chunk in float64, on its own device if that has float64, and undoes its centring.

    XᵀX = ZᵀZ + c oᵀ + o cᵀ, with o = sum(Z) + weight * c / 2, and XᵀY = ZᵀY + c sum(Y)ᵀ.
    """
    centre, row_sum, target_sum, counts, weight, squares = (
        np.asarray(array, np.float64)
        for array in (
            chunk.centre,
            chunk.row_sum,
            chunk.target_sum,
            chunk.counts,
            chunk.total_weight,
            chunk.squares,
        )
    )
    with np.errstate(over="ignore", invalid="ignore"):
        offset = row_sum + weight * centre / 2
        if not (np.isfinite(squares + 2 * centre * offset).all() and np.asarray(chunk.is_finite)):
            raise ValueError("The products of these rows overflow float64. Scale them down.")
    left = symmetric.split_columns(np.stack([centre, offset]))
    right = [pair[::-1] for pair in left]

    add = _add_in_place if in_place else _add_to_copy
    with jax.enable_x64(True):
        (gram, cross), (centred_gram, centred_cross) = jax.device_put(
            (statistics.large_sums(), (chunk.gram_tiles, chunk.cross)),
            float64.device_near(chunk.cross),
        )
        gram = symmetric.build(
            len(gram), lambda i, j: add(gram[i][j], centred_gram[i][j], left[i], right[j], i == j)
        )
        cross = add(cross, centred_cross, centre[None], target_sum[None], False)
    return Statistics(
        gram_tiles=gram,
        cross=cross,
        counts=statistics.counts + counts,
        total_weight=statistics.total_weight + float(weight),
        rounding=np.hypot(
            statistics.rounding, conditioning.rounding_of_sums(squares, chunk.cross.dtype)
        ),
        has_float32_products=statistics.has_float32_products or chunk.cross.dtype == np.float32,
    )


def _add(
    total: jax.Array, centred: jax.Array, left: jax.Array, right: jax.Array, is_symmetric: bool
) -> jax.Array:
    shift = sum(jnp.outer(column, row) for column, row in zip(left, right, strict=True))
    total += centred + shift
    return (total + total.T) / 2 if is_symmetric else total


_add_to_copy = jax.jit(_add, static_argnums=4)
_add_in_place = jax.jit(_add, static_argnums=4, donate_argnums=0)


def _refuse_trace(tree: Any) -> None:
    if float64.is_traced(tree):
        raise ValueError(
            "`accumulate` cannot be traced. Call it outside jit, or use `update`, which can."
        )


def _local_products(rows: Rows, num_classes: int, dtype: Any) -> Iterator[Products]:
    for chunk in padded_chunks(rows, ROWS_A_PRODUCT):
        placed = float64.to_device(chunk) if dtype == np.float64 else chunk
        yield row_products(*placed[:3], num_classes=num_classes, dtype=dtype)


def _sharded_products(rows: Rows, num_classes: int, dtype: Any) -> Iterator[Products]:
    if not isinstance(rows.x.sharding, NamedSharding):
        raise ValueError("x lies on several devices without a NamedSharding. Give it one, by rows.")
    mesh, spec = rows.x.sharding.mesh, rows.x.sharding.spec
    by_rows = NamedSharding(mesh, PartitionSpec(*tuple(spec)[:1]))
    rows = jax.device_put(rows, by_rows)
    (rows_a_device,) = by_rows.shard_shape(rows.weights.shape)
    for start in range(0, rows_a_device, ROWS_A_PRODUCT):
        size = min(ROWS_A_PRODUCT, rows_a_device - start)
        yield _products_of_shards(rows, np.int32(start), size, by_rows, num_classes, dtype)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _products_of_shards(
    rows: Rows, start: jax.Array, size: int, by_rows: NamedSharding, num_classes: int, dtype: Any
) -> Products:
    axes = next(iter(by_rows.spec), None) or ()

    def on_each_device(shard: Rows, start: jax.Array) -> Products:
        chunk = (jax.lax.dynamic_slice_in_dim(array, start, size) for array in shard[:3])
        return row_products(*chunk, num_classes=num_classes, dtype=dtype, axis_name=axes)

    whole = PartitionSpec()
    return jax.shard_map(
        on_each_device, mesh=by_rows.mesh, in_specs=(by_rows.spec, whole), out_specs=whole
    )(rows, jnp.asarray(start))
