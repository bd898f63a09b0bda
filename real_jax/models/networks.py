"""A backbone with the layers that train it: a classifier, or SimSiam's projector and predictor."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from real_jax.models.batch_norm import BatchNorm


def pooled(stages: list[jax.Array]) -> jax.Array:
    """A backbone's features, [n, channels]: its last output, averaged over any positions."""
    last = stages[-1].astype(jnp.float32)
    return last.reshape(len(last), -1, last.shape[-1]).mean(axis=1)


class Classifier(nn.Module):
    """Returns (features, logits)."""

    backbone: nn.Module
    num_classes: int

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = True) -> tuple[jax.Array, jax.Array]:
        features = pooled(self.backbone(images, train))
        return features, _dense(features, self.num_classes, jnp.float32, "head", bias=True)


class SimSiam(nn.Module):
    """Returns (projection, prediction). The predictor's bottleneck is a quarter of `width`."""

    backbone: nn.Module
    width: int
    projector_layers: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = True) -> tuple[jax.Array, jax.Array]:
        z = pooled(self.backbone(images, train))
        for layer in range(self.projector_layers):
            is_hidden = layer < self.projector_layers - 1
            z = _dense(z, self.width, self.dtype, f"projector{layer}")
            z = BatchNorm(affine=is_hidden, name=f"projector{layer}_norm")(z, train)
            z = nn.relu(z) if is_hidden else z
        p = _dense(z, self.width // 4, self.dtype, "predictor0")
        p = nn.relu(BatchNorm(name="predictor0_norm")(p, train))
        p = _dense(p, self.width, self.dtype, "predictor1", bias=True)
        return z.astype(jnp.float32), p.astype(jnp.float32)


def _dense(x: jax.Array, width: int, dtype: Any, name: str, *, bias: bool = False) -> jax.Array:
    bound = x.shape[-1] ** -0.5

    def uniform(key: jax.Array, shape: Any, dtype: Any) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    layer = nn.Dense(width, bias, dtype, kernel_init=uniform, bias_init=uniform, name=name)
    return layer(x)
