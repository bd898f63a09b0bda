"""A symmetric matrix kept as the tiles of its lower triangle: half the space and half the work.

`tiles[i][j]` is block (i, j) for j <= i. Diagonal tiles are whole and exactly symmetric.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any  # NumPy on the host, JAX on a device or under a trace.
Tiles = tuple[tuple[Array, ...], ...]

TILE_WIDTH = 512
MAX_TILES_A_SIDE = 8  # Compilation time grows with the number of tiles.


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    """Multiplies at full precision.

    `jnp.matmul` would record its result's type, which a later vmap with x64 off truncates.
    """
    return jax.lax.dot(a, b, precision=jax.lax.Precision.HIGHEST)


def spans(dim: int) -> list[slice]:
    """The columns that each tile covers."""
    count = min(-(-dim // TILE_WIDTH), MAX_TILES_A_SIDE)
    width = -(-dim // count)
    return [slice(start, min(start + width, dim)) for start in range(0, dim, width)]


def build(count: int, tile: Callable[[int, int], Array]) -> Tiles:
    return tuple(tuple(tile(i, j) for j in range(i + 1)) for i in range(count))


def zeros(dim: int) -> Tiles:
    widths = [span.stop - span.start for span in spans(dim)]
    return build(len(widths), lambda i, j: np.zeros((widths[i], widths[j])))


def block(tiles: Tiles, i: int, j: int) -> Array:
    return tiles[i][j] if j <= i else tiles[j][i].T


def diagonal(tiles: Tiles) -> Array:
    parts = [row[-1].diagonal() for row in tiles]
    return (jnp if isinstance(parts[0], jax.Array) else np).concatenate(parts)


def add_to_diagonal(tiles: Tiles, value: Array) -> Tiles:
    """Adds a number, or one for each column, to the diagonal."""
    values = value * np.ones(sum(len(row[-1]) for row in tiles))
    return tuple(
        (*row[:-1], row[-1] + values[span] * np.eye(len(row[-1])))
        for row, span in zip(tiles, spans(len(values)), strict=True)
    )


def to_full(tiles: Tiles) -> Array:
    indices = range(len(tiles))
    blocks = [[block(tiles, i, j) for j in indices] for i in indices]
    return (jnp if isinstance(tiles[0][0], jax.Array) else np).block(blocks)


def pack(tiles: Tiles) -> np.ndarray:
    """The lower triangle, row after row: a layout that does not depend on the tiling."""
    panels = (np.concatenate(row, axis=1) for row in tiles)
    return np.concatenate([panel[_lower_mask(*panel.shape)] for panel in panels])


def unpack(packed: np.ndarray, dim: int) -> Tiles:
    columns = spans(dim)
    rows = []
    for count, span in enumerate(columns, start=1):
        panel = np.zeros((span.stop - span.start, span.stop))
        entries = slice(packed_size(span.start), packed_size(span.stop))
        panel[_lower_mask(*panel.shape)] = packed[entries]
        *left, corner = (panel[:, column].copy() for column in columns[:count])
        rows.append((*left, np.where(_lower_mask(*corner.shape), corner, corner.T)))
    return tuple(rows)


def packed_size(dim: int) -> int:
    return dim * (dim + 1) // 2


def _lower_mask(height: int, width: int) -> np.ndarray:
    return np.tri(height, width, width - height, dtype=bool)


def split_columns(x: Array) -> list[Array]:
    return [x[:, span] for span in spans(x.shape[1])]


def split_rows(x: Array) -> list[Array]:
    return [x[span] for span in spans(len(x))]


def left_multiply(parts: list[jax.Array], tiles: Tiles) -> list[jax.Array]:
    """X A, with X and the result as `split_columns` gives them."""
    return [
        functools.reduce(jnp.add, (matmul(x, block(tiles, i, j)) for i, x in enumerate(parts)))
        for j in range(len(parts))
    ]


def gram(parts: list[jax.Array]) -> Tiles:
    """XᵀX, with X as `split_columns` gives it."""
    if len(parts[0]) == 1:
        return build(len(parts), lambda i, j: parts[i].T * parts[j])
    columns = [transposed(part) for part in parts]
    return symmetrise(build(len(parts), lambda i, j: matmul(columns[i], columns[j].T)))


def transposed(matrix: jax.Array) -> jax.Array:
    """The transpose, kept out of the product that uses it: folded in, it halves a CPU's speed."""
    return jax.lax.optimization_barrier(matrix.T)


def symmetrise(tiles: Tiles) -> Tiles:
    """Removes the asymmetry that rounding leaves in the diagonal tiles."""
    return tuple((*row[:-1], (row[-1] + row[-1].T) / 2) for row in tiles)


def inverse_factor(matrix: jax.Array) -> jax.Array:
    """L⁻¹ for the Cholesky factor L of a small matrix; NaN if it is not positive definite."""
    if len(matrix) == 1:
        return 1 / jnp.sqrt(matrix)
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    return jax.lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)


def invert(tiles: Tiles, right: jax.Array) -> tuple[Tiles, jax.Array]:
    """A⁻¹ and A⁻¹ `right` for a positive definite A, in d³ operations; else NaN.

    This is Cholesky inversion as one sweep over the pivots (the sweep operator). Its steps are
    compiled a tile at a time, so that neither compilation nor scratch space grows with A.
    """
    count = len(tiles)
    swept = [list(row) for row in tiles]
    sides = split_rows(right)
    for k in range(count):
        jax.block_until_ready(swept)  # LAPACK's threads crawl while XLA's are busy.
        root, swept[k][k], pivot_side, sides[k] = _sweep_pivot(swept[k][k], sides[k])
        others = [i for i in range(count) if i != k]
        column = {}
        for i in others:
            low, high = sorted((i, k))
            column[i], swept[high][low] = _sweep_border(swept[high][low], root, above=i < k)
            sides[i] = _subtract_product(sides[i], column[i], pivot_side)
        for j, i in itertools.combinations_with_replacement(others, 2):
            swept[i][j] = _subtract_product(swept[i][j], column[i], column[j])
    for row in swept:
        for j, tile in enumerate(row):
            row[j] = -tile
    return symmetrise(tuple(map(tuple, swept))), jnp.concatenate(sides)


@jax.jit
def _sweep_pivot(pivot: jax.Array, side: jax.Array) -> tuple[jax.Array, ...]:
    root = inverse_factor(pivot)
    upper, half_solved = transposed(root), matmul(root, side)
    return root, -matmul(upper, upper.T), half_solved.T, matmul(upper, half_solved)


@functools.partial(jax.jit, static_argnames="above")
def _sweep_border(tile: jax.Array, root: jax.Array, above: bool) -> tuple[jax.Array, jax.Array]:
    half_solved = matmul(transposed(tile) if above else tile, root.T)
    if above:
        return half_solved, matmul(transposed(root), half_solved.T)
    return half_solved, matmul(half_solved, root)


@jax.jit
def _subtract_product(tile: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    return tile - matmul(left, right.T)
