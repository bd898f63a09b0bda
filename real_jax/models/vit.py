"""The vision transformer of ViT, DINOv2, CLIP and SigLIP."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

# By transformers' names. `jax.nn.gelu` goes through erfc, which is slower on a CPU than erf.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,
    "gelu_pytorch_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x),
}
_ADAPTER_SCALE = 0.1  # AdaptFormer's.
_small = nn.initializers.normal(0.02)


class _AttentionAndPerceptron(nn.Module):
    """The two halves of a transformer layer. The attributes are `ViT`'s."""

    heads: int
    hidden: int
    epsilon: float
    activation: str
    dtype: Any

    @nn.nowrap
    def dense(self, name: str, x: jax.Array, width: int, **options: Any) -> jax.Array:
        return nn.Dense(width, dtype=self.dtype, name=name, **options)(x)

    @nn.nowrap
    def attention(self, asking: jax.Array, tokens: jax.Array) -> jax.Array:
        width = tokens.shape[-1]
        query, key, value = (
            self.dense(name, x, width).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            for name, x in (("query", asking), ("key", tokens), ("value", tokens))
        )
        logits = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
        attended = jax.nn.softmax(logits.astype(jnp.float32)).astype(value.dtype) @ value
        return self.dense("attended", attended.swapaxes(1, 2).reshape(asking.shape), width)

    @nn.nowrap
    def perceptron(self, x: jax.Array) -> jax.Array:
        y = self.dense("up", _norm("norm2", self.epsilon)(x), self.hidden)
        return self.dense("down", ACTIVATIONS[self.activation](y), x.shape[-1])


class Layer(_AttentionAndPerceptron):
    """Attention and a perceptron, each after a LayerNorm. It returns the first `keep` tokens."""

    adapter: int = 0
    keep: int | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        y = _norm("norm1", self.epsilon)(x)
        x = x[:, : self.keep] + self.attention(y[:, : self.keep], y)
        change = self.perceptron(x)
        if self.adapter:
            y = nn.relu(self.dense("adapter_down", x, self.adapter))
            y = self.dense("adapter_up", y, x.shape[-1], kernel_init=nn.initializers.zeros)
            change += _ADAPTER_SCALE * y
        return x + change


class AttentionPool(_AttentionAndPerceptron):
    """One learned query attends to all tokens, [n, tokens, width], and gives [n, width]."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = self.attention(_for_each_image(self.param("probe", _small, (1, x.shape[-1])), x), x)
        return (x + self.perceptron(x))[:, 0]


class ViT(nn.Module):
    """Returns one output, [n, width]: by default the class token after the last LayerNorm.

    Attributes:
        patch: The side of a patch, in pixels.
        hidden: The width inside each layer's perceptron.
        epsilon: What each LayerNorm adds to the variance.
        activation: A key of `ACTIVATIONS`.
        first_norm: Whether a LayerNorm comes before the first layer, as in CLIP.
        projection: If not 0, a last dense layer has this many outputs, as in CLIP.
        attention_pool: Whether `AttentionPool` takes the place of a class token, as in SigLIP.
        adapter: If not 0, a bottleneck of this width lies beside each perceptron (AdaptFormer,
            Chen et al. 2022). Its parameters have "adapter" in their path, and start by
            changing nothing.
    """

    patch: int = 16
    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    epsilon: float = 1e-6
    activation: str = "gelu"
    first_norm: bool = False
    projection: int = 0
    attention_pool: bool = False
    adapter: int = 0
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> list[jax.Array]:
        count, side = x.shape[0], x.shape[1] // self.patch
        x = x[:, : side * self.patch, : side * self.patch]
        patches = x.reshape(count, side, self.patch, side, -1).swapaxes(2, 3)
        x = nn.Dense(self.width, dtype=self.dtype, name="patches")(
            patches.reshape(count, side**2, -1)
        )
        if not self.attention_pool:
            class_token = self.param("class_token", _small, (1, self.width))
            x = jnp.concatenate([_for_each_image(class_token, x), x], axis=1)
        x += self.param("positions", _small, x.shape[1:])
        if self.first_norm:
            x = _norm("first_norm", self.epsilon)(x)

        shared = self.heads, self.hidden, self.epsilon, self.activation, self.dtype
        for index in range(self.depth):
            reads_class_token_only = index == self.depth - 1 and not self.attention_pool
            keep = 1 if reads_class_token_only else None
            x = Layer(*shared, self.adapter, keep, name=f"layer{index}")(x)
        x = _norm("norm", self.epsilon)(x)
        x = AttentionPool(*shared, name="pool")(x) if self.attention_pool else x[:, 0]
        if self.projection:
            x = nn.Dense(self.projection, dtype=self.dtype, name="projection")(x)
        return [x]


def _norm(name: str, epsilon: float) -> nn.Module:
    return nn.LayerNorm(epsilon, use_fast_variance=False, name=name)


def _for_each_image(token: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.broadcast_to(token, (x.shape[0], *token.shape))
