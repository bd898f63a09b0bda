"""ResNet-18, ResNet-32 and their narrower kin."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from real_jax.models.batch_norm import BatchNorm
from real_jax.models.convolution import Conv

STEMS = ("cifar", "imagenet")


class Block(nn.Module):
    width: int
    stride: int
    last_scale: float
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        conv = functools.partial(Conv, self.width, dtype=self.dtype)
        y = nn.relu(BatchNorm(name="norm1")(conv(3, self.stride, name="conv1")(x), train))
        y = BatchNorm(initial_scale=self.last_scale, name="norm2")(conv(3, name="conv2")(y), train)
        if x.shape != y.shape:
            x = BatchNorm(name="shortcut_norm")(conv(1, self.stride, name="shortcut")(x), train)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Returns the feature map of each stage.

    Attributes:
        blocks: The number of basic blocks in each stage.
        widths: The channels of each stage.
        stem: "cifar" is one 3×3 convolution; "imagenet" is 7×7 at stride 2, then a max-pool.
        last_scale: Where the scale of each block's last BatchNorm starts.
    """

    blocks: Sequence[int] = (2, 2, 2, 2)
    widths: Sequence[int] = (64, 128, 256, 512)
    stem: str = "cifar"
    last_scale: float = 0.0
    dtype: Any = jnp.float32
    block_type: ClassVar[type[Any]] = Block

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> list[jax.Array]:
        size, stride = (7, 2) if self.stem == "imagenet" else (3, 1)
        x = Conv(self.widths[0], size, stride, self.dtype, name="stem")(x)
        x = nn.relu(BatchNorm(name="stem_norm")(x, train))
        if self.stem == "imagenet":
            x = nn.max_pool(x, (3, 3), (2, 2), [(1, 1), (1, 1)])
        stages = []
        for stage, (blocks, width) in enumerate(zip(self.blocks, self.widths, strict=True)):
            for block in range(blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                name = f"stage{stage}_block{block}"
                x = self.block_type(width, stride, self.last_scale, self.dtype, name=name)(x, train)
            stages.append(x)
        return stages
