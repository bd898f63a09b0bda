"""The vision transformer of ViT and DINOv2."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


class Layer(nn.Module):
    """Attention and a perceptron, each after a LayerNorm. It returns the first `keep` tokens."""

    heads: int
    hidden: int
    epsilon: float
    dtype: Any
    keep: int | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def dense(name: str, inputs: jax.Array, width: int = x.shape[-1]) -> jax.Array:
            return nn.Dense(width, dtype=self.dtype, name=name)(inputs)

        def by_head(name: str, inputs: jax.Array) -> jax.Array:
            return dense(name, inputs).reshape(*inputs.shape[:2], self.heads, -1).swapaxes(1, 2)

        y = _norm("norm1", self.epsilon)(x)
        x, asking = x[:, : self.keep], y[:, : self.keep]
        attended = _attend(by_head("query", asking), by_head("key", y), by_head("value", y))
        x = x + dense("attended", attended.swapaxes(1, 2).reshape(x.shape))
        y = dense("up", _norm("norm2", self.epsilon)(x), self.hidden)
        return x + dense("down", _gelu(y))


class ViT(nn.Module):
    """Returns one output: the class token after the last LayerNorm, [n, width].

    Attributes:
        patch: The side of a patch, in pixels.
        hidden: The width inside each layer's perceptron.
        epsilon: LayerNorm's.
    """

    patch: int = 16
    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    epsilon: float = 1e-6
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> list[jax.Array]:
        count, side = len(x), x.shape[1] // self.patch
        patches = x.reshape(count, side, self.patch, side, -1).swapaxes(2, 3)
        x = nn.Dense(self.width, dtype=self.dtype, name="patches")(
            patches.reshape(count, side**2, -1)
        )
        small = nn.initializers.normal(0.02)
        class_token = self.param("class_token", small, (1, self.width))
        x = jnp.concatenate([jnp.broadcast_to(class_token, (count, 1, self.width)), x], axis=1)
        x += self.param("positions", small, x.shape[1:])
        for index in range(self.depth):
            keep = 1 if index == self.depth - 1 else None  # Nothing reads the last patch tokens.
            x = Layer(
                self.heads, self.hidden, self.epsilon, self.dtype, keep, name=f"layer{index}"
            )(x)
        return [_norm("norm", self.epsilon)(x[:, 0])]


def _norm(name: str, epsilon: float) -> nn.Module:
    return nn.LayerNorm(epsilon, use_fast_variance=False, name=name)


def _attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    logits = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
    return jax.nn.softmax(logits.astype(jnp.float32)).astype(value.dtype) @ value


def _gelu(x: jax.Array) -> jax.Array:
    """`jax.nn.gelu` goes through erfc, which is slower on a CPU."""
    return x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2
