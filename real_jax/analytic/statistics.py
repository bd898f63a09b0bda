"""Adding rows to statistics, and statistics to each other."""

import functools
from collections.abc import Iterator
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from real_jax.analytic import conditioning, float64, symmetric
from real_jax.analytic.forms import Statistics, check_same_shape, check_statistics
from real_jax.analytic.products import Products, row_products
from real_jax.analytic.rows import Rows, as_rows, padded_chunks, raise_faults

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
) -> Statistics:
    """Returns the statistics with these rows added. Call it outside jit.

    Args:
        statistics: Left as they are.
        x: Features, [n, dim]. If they are sharded by rows with a `NamedSharding`, each device
            multiplies its own rows; every process must then call, and all get the same result.
        y: Integer labels [n], or targets [n, num_classes].
        weights: One for each row, [n]; 0 marks padding.
        products: The type in which chunks of rows are multiplied. They are summed in float64.
    """
    check_statistics(statistics)
    if products not in _DTYPES:
        raise ValueError(f'products must be "float32" or "float64", not {products!r}.')
    rows = as_rows(x, y, weights, statistics.dim, statistics.num_classes)
    if len(rows.x) == 0:
        return statistics

    dtype = _DTYPES[products]
    gram = jax.tree.map(np.copy, statistics.gram_tiles)
    cross, counts, rounding = statistics.cross, statistics.counts, statistics.rounding
    total_weight = statistics.total_weight
    centres, offsets = [], []
    for chunk in _chunk_products(rows, statistics.num_classes, dtype):
        raise_faults(chunk.faults, rows, statistics.num_classes)
        squares = symmetric.diagonal(chunk.gram_tiles).astype(np.float64)
        if not (np.isfinite(squares).all() and np.isfinite(chunk.cross).all()):
            raise ValueError(f"The products of these rows overflow {products}. Scale them down.")
        jax.tree.map(lambda tile, part: np.add(tile, part, out=tile), gram, chunk.gram_tiles)
        centre = chunk.centre.astype(np.float64)
        centres.append(centre)
        offsets.append(chunk.row_sum + chunk.total_weight * centre / 2)
        cross = cross + chunk.cross + np.outer(centre, chunk.target_sum)
        counts = counts + chunk.counts
        total_weight += float(chunk.total_weight)
        rounding = np.hypot(rounding, conditioning.rounding_of_sums(squares, dtype))

    gram = _undo_centring(gram, centres, offsets)
    has_float32 = statistics.has_float32_products or dtype == np.float32
    return Statistics(gram, cross, counts, total_weight, rounding, has_float32)


def merge(a: Statistics, b: Statistics) -> Statistics:
    """The statistics of the rows of both."""
    return _combine(np.add, a, b)


def subtract(a: Statistics, b: Statistics) -> Statistics:
    """The statistics of the rows of `a` without those of `b`, which must be among them."""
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
    """The weighted mean of the rows' squared norms: the scale on which gamma is chosen."""
    check_statistics(statistics)
    if statistics.total_weight <= 0:
        raise ValueError("These statistics hold no rows. Use `accumulate` first.")
    return float(symmetric.diagonal(statistics.gram_tiles).sum() / statistics.total_weight)


def total_rounding(statistics: Statistics) -> np.ndarray:
    """The rounding of the products and of the float64 sum that holds them."""
    squares = symmetric.diagonal(statistics.gram_tiles)
    return np.hypot(statistics.rounding, conditioning.rounding_of_sums(squares, np.float64))


def _never_negative_sums(statistics: Statistics) -> np.ndarray:
    squares = symmetric.diagonal(statistics.gram_tiles)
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


def _undo_centring(
    gram: symmetric.Tiles, centres: list[np.ndarray], offsets: list[np.ndarray]
) -> symmetric.Tiles:
    """XᵀX = ZᵀZ + c oᵀ + o cᵀ for each chunk, with o = sum(Z) + weight * c / 2. Reuses `gram`."""
    left = symmetric.split_columns(np.stack(centres + offsets))
    right = symmetric.split_columns(np.stack(offsets + centres))

    def shifted(i: int, j: int) -> np.ndarray:
        return np.add(gram[i][j], left[i].T @ right[j], out=gram[i][j])

    return symmetric.symmetrise(symmetric.build(len(gram), shifted))


def _chunk_products(rows: Rows, num_classes: int, dtype: Any) -> Iterator[Products]:
    _refuse_trace(rows)
    is_sharded = isinstance(rows.x, jax.Array) and len(rows.x.sharding.device_set) > 1
    multiply = _sharded_products if is_sharded else _local_products
    on_device = multiply(rows, num_classes, dtype)
    while True:
        with jax.enable_x64(dtype == np.float64):
            chunk = next(on_device, None)
        if chunk is None:
            return
        _refuse_trace(chunk)
        yield jax.device_get(chunk)


def _refuse_trace(tree: Any) -> None:
    if float64.is_traced(tree):
        raise ValueError(
            "`accumulate` sums on the host, so it cannot be traced. "
            "Call it outside jit, or use `update`, which can."
        )


def _local_products(rows: Rows, num_classes: int, dtype: Any) -> Iterator[Products]:
    for chunk in padded_chunks(rows, ROWS_A_PRODUCT):
        placed = float64.to_device(chunk) if dtype == np.float64 else chunk
        yield row_products(*placed, num_classes=num_classes, dtype=dtype)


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
        chunk = (jax.lax.dynamic_slice_in_dim(array, start, size) for array in shard)
        return row_products(*chunk, num_classes=num_classes, dtype=dtype, axis_name=axes)

    whole = PartitionSpec()
    return jax.shard_map(
        on_each_device, mesh=by_rows.mesh, in_specs=(by_rows.spec, whole), out_specs=whole
    )(rows, jnp.asarray(start))
