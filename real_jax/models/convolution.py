"""A convolution that takes the fastest route on a CPU, and XLA's own elsewhere."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from real_jax.cpu import winograd

_LAYOUT = ("NHWC", "HWIO", "NHWC")
_CHANNELS_AT_ONCE = 32  # XLA's CPU kernels take as long for fewer output channels.
_PIXELS_A_CHUNK = 4096
_IMAGES_A_CHUNK = 8  # More, read in step, would evict each other from one cache set.


class Conv(nn.Module):
    """A square convolution without bias, padded as PyTorch pads it."""

    features: int
    size: int
    stride: int = 1
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param(
            "kernel", nn.initializers.variance_scaling(2, "fan_out", "normal"), shape
        )
        return convolve(x.astype(self.dtype), kernel.astype(self.dtype), self.stride)


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    if jax.default_backend() != "cpu":
        return _plain(x, kernel, (stride, stride))
    if (len(kernel), stride, x.dtype) == (3, 1, jnp.float32) and winograd.pays(x, kernel):
        return winograd.convolve(x, kernel)
    return _direct(x, kernel, stride)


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
