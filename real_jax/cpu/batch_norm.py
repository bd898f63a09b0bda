"""BatchNorm's gradient in two reductions, with one exchange between devices."""

from typing import Any

import jax
from jax import lax

from real_jax.models.batch_norm import EPSILON, batch_means, normalise

normalise_by_batch = jax.custom_vjp(normalise)


def _forward(*arguments: jax.Array) -> tuple[jax.Array, Any]:
    return normalise(*arguments), arguments


def _backward(saved: Any, cotangent: jax.Array) -> tuple[jax.Array | None, ...]:
    """Includes the paths through the mean and variance, which come in without a gradient."""
    x, scale, _, mean, var = saved
    inverse_std = lax.rsqrt(var + EPSILON)
    along_one, along_x = batch_means(cotangent, x)
    along_normalised = (along_x - mean * along_one) * inverse_std
    residual = cotangent - along_one - (x - mean) * (inverse_std * along_normalised)
    x_gradient = (residual * (scale * inverse_std)).astype(x.dtype)
    count = x.size // x.shape[-1]  # The step averages gradients over devices.
    return x_gradient, count * along_normalised, count * along_one, None, None


normalise_by_batch.defvjp(_forward, _backward)
