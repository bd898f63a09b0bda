"""ResNet-50 and its deeper kin, with the stride in the 3×3 convolution, as torchvision has it."""

import functools
from typing import Any

import flax.linen as nn
import jax

from real_jax.models.batch_norm import BatchNorm
from real_jax.models.convolution import Conv
from real_jax.models.resnet import ResNet

_EXPANSION = 4


class Bottleneck(nn.Module):
    """A residual block that is `width` wide inside, and four times as wide outside."""

    width: int
    stride: int
    last_scale: float
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        conv, outputs = functools.partial(Conv, dtype=self.dtype), _EXPANSION * self.width
        y = conv(self.width, 1, name="conv1")(x)
        y = nn.relu(BatchNorm(name="norm1")(y, train))
        y = conv(self.width, 3, self.stride, name="conv2")(y)
        y = nn.relu(BatchNorm(name="norm2")(y, train))
        y = conv(outputs, 1, name="conv3")(y)
        y = BatchNorm(initial_scale=self.last_scale, name="norm3")(y, train)
        if x.shape != y.shape:
            x = conv(outputs, 1, self.stride, name="shortcut")(x)
            x = BatchNorm(name="shortcut_norm")(x, train)
        return nn.relu(x + y)


class BottleneckResNet(ResNet):
    """A `ResNet` of bottleneck blocks, whose `widths` are those inside the blocks."""

    block_type = Bottleneck
