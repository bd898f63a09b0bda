"""A backbone as data: its architecture, its weights and the pixels that it expects."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from real_jax.models.bottleneck_resnet import BottleneckResNet
from real_jax.models.preprocessing import Preprocessing
from real_jax.models.resnet import ResNet
from real_jax.models.vit import ViT
from real_jax.support import plugins
from real_jax.support.errors import UsageError

KINDS: dict[str, type[nn.Module]] = {
    "resnet": ResNet,
    "bottleneck_resnet": BottleneckResNet,
    "vit": ViT,
}


def build(architecture: Mapping[str, Any], dtype: Any = jnp.float32) -> nn.Module:
    """Returns the module that `{"kind": ..., **attributes}` describes.

    `module(images, train)` returns a list of outputs, [n, height, width, channels] or
    [n, channels], from the earliest stage to the last.
    """
    attributes = with_tuples(architecture)
    return module_class(attributes.pop("kind"))(**attributes, dtype=dtype)


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns fields that were read from JSON, with tuples in place of their lists."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}


def module_class(kind: str) -> Any:
    """Returns the class of a built-in kind, or imports that of a `module:attribute`."""
    module = plugins.resolve("backbone", kind, KINDS)
    if not (isinstance(module, type) and issubclass(module, nn.Module)):
        raise UsageError(f"The backbone {kind!r} must be a subclass of flax.linen.Module.")
    return module


@dataclasses.dataclass(frozen=True)
class Backbone:
    """A frozen network.

    Attributes:
        architecture: What `build` takes, as plain JSON values.
        preprocessing: How an image becomes its input.
        variables: Its weights, as Flax's collections.
    """

    architecture: Mapping[str, Any]
    preprocessing: Preprocessing
    variables: Mapping[str, Any]


def flatten(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns the variables by path, as safetensors stores them."""
    flat = traverse_util.flatten_dict(variables, sep="/")
    return {path: np.asarray(array, order="C") for path, array in flat.items()}


def unflatten(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Undoes `flatten`."""
    return traverse_util.unflatten_dict(dict(arrays), sep="/")


def digest(variables: Mapping[str, Any]) -> str:
    """Returns the SHA-256 of the weights."""
    sha = hashlib.sha256()
    for path, array in sorted(flatten(variables).items()):
        sha.update(path.encode())
        sha.update(array.data)
    return sha.hexdigest()
