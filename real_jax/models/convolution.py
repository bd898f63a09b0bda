"""The convolution of our ResNets."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


class Conv(nn.Module):
    """A square convolution without bias, padded and initialised as in PyTorch's ResNets."""

    features: int
    size: int
    stride: int = 1
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        initialiser = nn.initializers.variance_scaling(2, "fan_out", "normal")
        kernel = self.param("kernel", initialiser, shape)
        return self.convolve(x.astype(self.dtype), kernel.astype(self.dtype), self.stride)

    def convolve(self, x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
        """Convolves [n, height, width, in] with [size, size, in, out]."""
        padding, layout = [(self.size // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=layout
        )
