"""Synchronised BatchNorm, with PyTorch's running statistics and a two-pass gradient."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from real_jax.support.devices import AXIS

_EPSILON = 1e-5
_MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """With `train`, it takes statistics over all devices, so it needs `devices.parallel`."""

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
            return _normalise(x, scale, bias, running_mean.value, running_var.value)

        mean, square = _batch_means(lax.stop_gradient(x), lax.stop_gradient(x))
        var = jnp.maximum(square - mean**2, 0)
        count = x.size // x.shape[-1] * lax.axis_size(AXIS)
        running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
        running_var.value += (1 - _MOMENTUM) * (var * count / max(count - 1, 1) - running_var.value)
        return _normalise_by_batch(x, scale, bias, mean, var)


def _batch_means(a: jax.Array, b: jax.Array) -> jax.Array:
    """The means of a and of a·b for each channel, over all devices."""
    a, b = (array.reshape(-1, array.shape[-1]).astype(jnp.float32) for array in (a, b))
    return lax.pmean(jnp.stack([a.sum(0), (a * b).sum(0)]) / len(a), AXIS)


def _normalise(
    x: jax.Array, scale: jax.Array, bias: jax.Array, mean: jax.Array, var: jax.Array
) -> jax.Array:
    slope = scale * lax.rsqrt(var + _EPSILON)
    return (x * slope + (bias - mean * slope)).astype(x.dtype)


_normalise_by_batch = jax.custom_vjp(_normalise)


def _forward(*arguments: jax.Array) -> tuple[jax.Array, Any]:
    return _normalise(*arguments), arguments


def _backward(saved: Any, cotangent: jax.Array) -> tuple[jax.Array | None, ...]:
    """Includes the paths through the mean and variance, which come in without a gradient."""
    x, scale, _, mean, var = saved
    inverse_std = lax.rsqrt(var + _EPSILON)
    along_one, along_x = _batch_means(cotangent, x)
    along_normalised = (along_x - mean * along_one) * inverse_std
    residual = cotangent - along_one - (x - mean) * (inverse_std * along_normalised)
    x_gradient = (residual * (scale * inverse_std)).astype(x.dtype)
    count = x.size // x.shape[-1]  # The step averages gradients over devices.
    return x_gradient, count * along_normalised, count * along_one, None, None


_normalise_by_batch.defvjp(_forward, _backward)
