"""A convolution that takes the fastest route on a CPU."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from real_jax.cpu import winograd

_LAYOUT = ("NHWC", "HWIO", "NHWC")
_CHANNELS_AT_ONCE = 32  # XLA's CPU kernels take as long for fewer output channels.
_FEW_OUTPUTS = 2  # Along a side. With so few, XLA's own kernels are up to 100 times slower.
_PIXELS_A_CHUNK = 4096
_IMAGES_A_CHUNK = 8  # More, read in step, would evict each other from one cache set.


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves [n, height, width, in] with [size, size, in, out], padded as PyTorch pads it."""
    if len(kernel) > 1 and max(x.shape[1:3]) <= _FEW_OUTPUTS * stride:
        return _by_output_pixel(x, kernel, stride)
    if (len(kernel), stride, x.dtype) == (3, 1, jnp.float32) and winograd.pays(x, kernel):
        return winograd.convolve(x, kernel)
    return _direct(x, kernel, stride)


def _by_output_pixel(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """One matrix product for each output pixel, over the part of its window that is no padding."""
    reach = len(kernel) // 2

    def windows(side: int) -> list[tuple[slice, slice]]:
        centres = range(0, side, stride)
        spans = [(max(0, c - reach), min(side, c + reach + 1), reach - c) for c in centres]
        return [(slice(a, b), slice(a + offset, b + offset)) for a, b, offset in spans]

    down, across = map(windows, x.shape[1:3])
    pixels = [
        x[:, rows, columns].reshape(len(x), -1) @ kernel[high, wide].reshape(-1, kernel.shape[-1])
        for rows, high in down
        for columns, wide in across
    ]
    return jnp.stack(pixels, axis=1).reshape(len(x), len(down), len(across), -1)


def _plain(x: jax.Array, kernel: jax.Array, strides: tuple[int, int]) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2  # From its height, which widening leaves alone.
    return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=_LAYOUT)


def _pixels_at_once(x: jax.Array, kernel: jax.Array, stride: int) -> int:
    is_narrow = 2 * kernel.shape[-1] <= _CHANNELS_AT_ONCE
    return 2 if is_narrow and stride == 1 and x.shape[2] % 2 == 0 else 1


def _widen(kernel: jax.Array, pixels: int) -> jax.Array:
    """The kernel whose output channels are those of `pixels` neighbours in a row."""
    shifts = [((0, 0), (left, pixels - 1 - left), (0, 0), (0, 0)) for left in range(pixels)]
    return jnp.concatenate([jnp.pad(kernel, shift) for shift in shifts], axis=-1)


def _widened(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    pixels = _pixels_at_once(x, kernel, stride)
    y = _plain(x, _widen(kernel, pixels), (stride, stride * pixels))
    return y.reshape(*y.shape[:2], -1, kernel.shape[-1])


_direct = jax.custom_vjp(_widened, nondiff_argnums=(2,))


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, Any]:
    return _widened(x, kernel, stride), (x, kernel)


def _backward(stride: int, saved: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    if stride == 1:
        x_gradient = _widened(cotangent, kernel[::-1, ::-1].swapaxes(2, 3), 1)
    else:
        (x_gradient,) = jax.vjp(lambda x: _widened(x, kernel, stride), x)[1](cotangent)
    pixels = _pixels_at_once(x, kernel, stride)
    wide, narrow = jax.vjp(functools.partial(_widen, pixels=pixels), kernel)
    cotangent = cotangent.reshape(*cotangent.shape[:2], -1, wide.shape[-1])
    (kernel_gradient,) = narrow(
        _kernel_gradient_in_chunks(x, wide, cotangent, (stride, stride * pixels))
    )
    return x_gradient, kernel_gradient


_direct.defvjp(_forward, _backward)


def _kernel_gradient_in_chunks(
    x: jax.Array, kernel: jax.Array, cotangent: jax.Array, strides: tuple[int, int]
) -> jax.Array:
    """The gradient needs x transposed, which is slow unless the images fit in the CPU's cache."""
    count, pad = len(x), len(kernel) // 2
    in_cache = min(_IMAGES_A_CHUNK, _PIXELS_A_CHUNK // (x.shape[1] * x.shape[2]))
    most = max(1, in_cache, kernel.size * count // x.size)  # Each chunk rewrites the whole sum.
    chunk = max(n for n in range(1, most + 1) if count % n == 0)
    padding = [
        (pad, (outputs - 1) * stride + size - side - pad)
        for outputs, stride, size, side in zip(
            cotangent.shape[1:3], strides, kernel.shape[:2], x.shape[1:3], strict=True
        )
    ]

    # Transposed by hand: inside a loop, XLA has a fast kernel for this layout alone.
    def add_chunk(total: jax.Array, pair: list[jax.Array]) -> tuple[jax.Array, None]:
        images, window = pair[0].transpose(3, 1, 2, 0), pair[1].transpose(1, 2, 0, 3)
        return total + lax.conv_general_dilated(
            images, window, (1, 1), padding, rhs_dilation=strides, dimension_numbers=_LAYOUT
        ), None

    chunks = [array.reshape(-1, chunk, *array.shape[1:]) for array in (x, cotangent)]
    total, _ = lax.scan(add_chunk, jnp.zeros_like(kernel).transpose(2, 0, 1, 3), chunks)
    return total.transpose(1, 2, 0, 3)
