"""BatchNorm that is synchronised over devices, with PyTorch's running statistics."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from real_jax.support import collectives

EPSILON = 1e-5
_MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """With `train`, it takes its statistics over all devices that share the batch."""

    affine: bool = True
    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        shape = x.shape[-1:]
        scale, bias = jnp.ones(shape), jnp.zeros(shape)
        if self.affine:
            scale = self.param("scale", nn.initializers.constant(self.initial_scale), shape)
            bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        if not train:
            return normalise(x, scale, bias, running_mean.value, running_var.value)

        mean, square = batch_means(x, x)
        var = jnp.maximum(square - mean**2, 0)
        count = x.size // x.shape[-1] * collectives.device_count()
        running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
        running_var.value += (1 - _MOMENTUM) * (var * count / max(count - 1, 1) - running_var.value)
        return self.normalise_by_batch(x, scale, bias, mean, var)

    def normalise_by_batch(self, *arguments: jax.Array) -> jax.Array:
        """Calls `normalise` with a mean and variance that are those of x itself."""
        return normalise(*arguments)


def batch_means(a: jax.Array, b: jax.Array) -> jax.Array:
    """Returns the means of a and of a·b for each channel, over all devices."""
    a, b = (array.reshape(-1, array.shape[-1]).astype(jnp.float32) for array in (a, b))
    return collectives.mean(jnp.stack([a.sum(0), (a * b).sum(0)]) / len(a))


def normalise(
    x: jax.Array, scale: jax.Array, bias: jax.Array, mean: jax.Array, var: jax.Array
) -> jax.Array:
    """Standardises each channel, then scales and shifts it."""
    slope = scale * lax.rsqrt(var + EPSILON)
    return (x * slope + (bias - mean * slope)).astype(x.dtype)
