"""A convolution whose weight gradient suits XLA's CPU kernels."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

_LAYOUT = ("NHWC", "HWIO", "NHWC")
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


def _plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=_LAYOUT)


convolve = jax.custom_vjp(_plain, nondiff_argnums=(2,))


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, Any]:
    return _plain(x, kernel, stride), (x, kernel)


def _backward(stride: int, saved: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    _, pull_back = jax.vjp(functools.partial(_plain, stride=stride), *saved)
    x_gradient, kernel_gradient = pull_back(cotangent)
    if jax.default_backend() == "cpu":
        x, kernel = saved
        kernel_gradient = _kernel_gradient_in_chunks(x, kernel, cotangent, stride)
    return x_gradient, kernel_gradient


convolve.defvjp(_forward, _backward)


def _kernel_gradient_in_chunks(
    x: jax.Array, kernel: jax.Array, cotangent: jax.Array, stride: int
) -> jax.Array:
    """The gradient needs x transposed, which is slow unless the images fit in the CPU's cache."""
    count, size = len(x), len(kernel)
    in_cache = min(_IMAGES_A_CHUNK, _PIXELS_A_CHUNK // (x.shape[1] * x.shape[2]))
    most = max(1, in_cache, kernel.size * count // x.size)  # Each chunk rewrites the whole sum.
    chunk = max(n for n in range(1, most + 1) if count % n == 0)
    padding = [
        (size // 2, (cotangent.shape[axis] - 1) * stride + size - x.shape[axis] - size // 2)
        for axis in (1, 2)
    ]

    # Transposed by hand: inside a loop, XLA has a fast kernel for this layout alone.
    def add_chunk(total: jax.Array, pair: list[jax.Array]) -> tuple[jax.Array, None]:
        images, window = pair[0].transpose(3, 1, 2, 0), pair[1].transpose(1, 2, 0, 3)
        return total + lax.conv_general_dilated(
            images, window, (1, 1), padding, rhs_dilation=(stride,) * 2, dimension_numbers=_LAYOUT
        ), None

    chunks = [array.reshape(-1, chunk, *array.shape[1:]) for array in (x, cotangent)]
    total, _ = lax.scan(add_chunk, jnp.zeros_like(kernel).transpose(2, 0, 1, 3), chunks)
    return total.transpose(1, 2, 0, 3)
