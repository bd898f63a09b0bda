"""3×3 convolution with a quarter of the multiplications, as matrix products alone.

Lavin and Gray's F(4×4, 3×3), arXiv 1509.09308: transform the kernel and each tile of the image,
multiply them point by point, and transform back. One dense matrix for each axis pads the image,
cuts it into overlapping tiles and transforms them, since XLA's CPU gathers are slow. The gradients
are written out because JAX's own would add transposes.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_TILE = 4
_POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # They round less than the usual 0, ±1, ±2.
_SPAN = _TILE + 2
_LEAST_CHANNELS = 48  # With fewer, transforming the image costs more than it saves.
_LEAST_PIXELS = 256  # Likewise for the kernel.


def pays(x: jax.Array, kernel: jax.Array) -> bool:
    count, height, width, _ = x.shape
    is_large = min(height, width) >= _TILE and count * height * width >= _LEAST_PIXELS
    return is_large and min(kernel.shape[2:]) >= _LEAST_CHANNELS


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[n, height, width, in] with [3, 3, in, out], at stride 1 and padded by one pixel."""
    count, height, width, channels = x.shape
    down, across = -(-height // _TILE), -(-width // _TILE)
    x = _linear(_along_both_axes, [_tiling(height), _tiling(width)], x)
    x = x.reshape(count, _SPAN, down, _SPAN, across, channels).transpose(1, 3, 0, 2, 4, 5)
    kernel = _linear(_within_tiles, [_powers(3)], kernel.reshape(9, *kernel.shape[2:]))
    y = _at_each_point(x.reshape(_SPAN**2, -1, channels), kernel)
    y = _linear(_within_tiles, [_powers(_TILE).T], y).reshape(_TILE, _TILE, count, down, across, -1)
    y = lax.optimization_barrier(y.transpose(2, 3, 0, 4, 1, 5))  # Slow if fused.
    return y.reshape(count, down * _TILE, across * _TILE, -1)[:, :height, :width]


def _powers(terms: int) -> np.ndarray:
    """Evaluates a polynomial at `_POINTS` and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _tiling(side: int) -> np.ndarray:
    """[span × tiles, side]."""
    starts, transform = range(0, side, _TILE), np.linalg.inv(_powers(_SPAN)).T
    matrix = np.zeros((_SPAN, len(starts), starts[-1] + _SPAN))
    for tile, start in enumerate(starts):
        matrix[:, tile, start : start + _SPAN] = transform
    return matrix[:, :, 1 : side + 1].reshape(-1, side)


def _along_both_axes(matrices: list[np.ndarray], x: jax.Array) -> jax.Array:
    shape = len(x), *map(len, matrices), x.shape[-1]
    for matrix, trailing in zip(matrices, (x[0, 0].size, x.shape[-1]), strict=True):
        x = x.reshape(-1, matrix.shape[1], trailing)
        x = jnp.broadcast_to(matrix.astype(x.dtype), (len(x), *matrix.shape)) @ x
    return lax.optimization_barrier(x).reshape(shape)


def _within_tiles(matrices: list[np.ndarray], x: jax.Array) -> jax.Array:
    matrix = np.kron(matrices[0], matrices[0]).astype(x.dtype)
    return (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _linear(apply: Callable[..., jax.Array], matrices: list[np.ndarray], x: jax.Array) -> jax.Array:
    """`apply(matrices, x)`, whose gradient is `apply` with the matrices transposed."""
    function = jax.custom_vjp(functools.partial(apply, matrices))
    function.defvjp(
        lambda x: (apply(matrices, x), None),
        lambda _, cotangent: (apply([matrix.T for matrix in matrices], cotangent),),
    )
    return function(x)


@jax.custom_vjp
def _at_each_point(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return x @ kernel


def _backward(saved: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    return jnp.einsum("pto,pio->pti", cotangent, kernel), jnp.einsum("pti,pto->pio", x, cotangent)


_at_each_point.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)
