"""The base of learners that go on training the backbone, under a layer that gains classes."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from real_jax.data.dataset import Split
from real_jax.features.branch import Pooling
from real_jax.features.extraction import Extractor
from real_jax.incremental.learner import ImagePhase, Learner
from real_jax.incremental.linear import fit_softmax
from real_jax.incremental.padding import pad, padded_length
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.networks import pooled
from real_jax.support import devices

State = dict[str, Any]  # The variables of the "backbone", the "layer", and what a method adds.

_LEAST_IMAGES_SEEN = 64_000  # When a layer is fitted, so that few images get enough steps.


class Layer(NamedTuple):
    """The layer on the features. Its last axis counts classes.

    Attributes:
        weights: [dim, classes].
        bias: [classes].
        scale: A factor for a method that scores by cosine.
    """

    weights: Any
    bias: Any
    scale: Any = np.float32(1)

    def __call__(self, features: Any) -> Any:
        """Returns the logits, [n, classes]."""
        return features @ self.weights + self.bias

    def resized(self, num_classes: int) -> "Layer":
        """Returns the layer with its last classes cut off, or with further ones of zeros."""
        weights, bias = (pad(a[..., :num_classes], num_classes, axis=-1) for a in self[:2])
        return Layer(weights, bias, self.scale)


class Step(NamedTuple):
    """What a loss is given, on one device.

    Layers and masks have spare classes, so that most phases run the same compiled program.

    Attributes:
        images: Augmented, [n, size, size, 3].
        labels: [n].
        key: A random key.
        embed: Returns the features of images under the backbone that is being trained.
        layer: The layer that is being trained.
        old_embed: As `embed`, with the backbone as it was before this phase.
        is_old: Which classes were known before this phase, [classes].
        is_present: Which classes have images in this phase, exemplars aside, [classes].
        is_first: Whether this is the first phase, which has no old classes.
        state: The learner's, as the phase began. Its layer has the spare classes too.
    """

    images: jax.Array
    labels: jax.Array
    key: jax.Array
    embed: Callable[[jax.Array], jax.Array]
    layer: Layer
    old_embed: Callable[[jax.Array], jax.Array]
    is_old: jax.Array
    is_present: jax.Array
    is_first: bool
    state: State

    @property
    def is_known(self) -> jax.Array:
        """Which classes are known by the end of this phase, [classes]."""
        return self.is_old | self.is_present


@dataclasses.dataclass(frozen=True)
class FineTuning(Learner):
    """Trains the backbone and the layer in each phase. A subclass gives the loss.

    The new classes' part of the layer is first fitted on its own, which is LwF's warm-up. In the
    first phase that is enough, since the backbone already knows its classes.

    Attributes:
        backbone: The one that the run's stages gave.
        seed: The run's.
        mirror: Whether features are averaged with the mirrored image's, outside training.
        base_epochs: Epochs of training in the first phase, after the layer was fitted.
    """

    backbone: Backbone
    seed: int = 0
    mirror: bool = False
    base_epochs: int = 0

    @abc.abstractmethod
    def loss(self, step: Step) -> tuple[jax.Array, dict[str, jax.Array]]:
        """Returns the mean loss of a batch, and further means to log."""

    def initial_state(self) -> State:
        return {"backbone": self.backbone.variables}

    def learn(self, state: State, phase: ImagePhase) -> State:
        return self.train({**state, "layer": self.grown_layer(state, phase)}, phase, phase.images)

    def scores(self, state: State, images: Split) -> np.ndarray:
        return state["layer"](self.features(state, images))

    def features(self, state: State, images: Split) -> np.ndarray:
        """Returns the features of the state's backbone, [n, dim]."""
        return self._extractor.of_split(state["backbone"], images)

    def grown_layer(self, state: State, phase: ImagePhase) -> Layer:
        """Returns the layer that a phase starts from: the old classes', and then `new_layer`."""
        new = self.new_layer(state, phase.images.take(phase.images.labels >= phase.num_old_classes))
        if phase.number == 0:
            return new
        weights, bias, scale = state["layer"]
        return Layer(
            np.concatenate([weights, new.weights], -1), np.concatenate([bias, new.bias], -1), scale
        )

    def new_layer(self, state: State, images: Split) -> Layer:
        """Returns a layer for these images' classes alone, fitted while the backbone is frozen."""
        features, labels = self.features(state, images), images.labels - images.labels.min()
        mean = features.mean(axis=0)
        spread = np.linalg.norm(features - mean, axis=1).mean() + 1e-12
        rows, zeros = (features - mean) / spread, np.zeros((len(mean), labels.max() + 1), "f4")
        epochs = max(20, _LEAST_IMAGES_SEEN // len(rows))
        weights, bias = fit_softmax((zeros, zeros[0]), rows, labels, epochs, self.seed)
        return Layer(weights / spread, bias - mean @ weights / spread)

    def train(self, state: State, phase: ImagePhase, images: Split) -> State:
        """Returns the state with its backbone and layer trained on these images."""
        is_first = phase.number == 0
        if is_first and not self.base_epochs:
            return state
        module: Any = backbones.build(self.backbone.architecture, devices.compute_dtype())
        classes = np.arange(padded_length(phase.num_classes))
        layer = state["layer"].resized(len(classes))
        start = {name: {"backbone": tree} for name, tree in state["backbone"].items()}
        start["params"] = {**start.get("params", {}), **layer._asdict()}
        masks = classes < phase.num_old_classes, np.isin(classes, phase.images.labels)

        def loss(network: Any, views: Any, labels: Any, key: Any, constants: Any) -> Any:
            old, (is_old, is_present) = constants
            step = Step(
                views[0],
                labels,
                key,
                embed=network,
                layer=Layer(*(network.get_variable("params", name) for name in Layer._fields)),
                old_embed=lambda images: pooled(module.apply(old["backbone"], images, False)),
                is_old=is_old,
                is_present=is_present,
                is_first=is_first,
                state=old,
            )
            return self.loss(step)

        network = _Network(module, tuple(np.shape(array) for array in layer))
        epochs = self.base_epochs if is_first else None
        trained = phase.train(
            network, loss, images, start, ({**state, "layer": layer}, masks), epochs
        )
        layer = Layer(*(trained["params"][name] for name in Layer._fields))
        backbone = {name: tree["backbone"] for name, tree in trained.items() if "backbone" in tree}
        return {**state, "backbone": backbone, "layer": layer.resized(phase.num_classes)}

    @functools.cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self.backbone, Pooling(mirror=self.mirror))


class _Network(nn.Module):
    """Returns the backbone's features, and holds the layer's parameters."""

    backbone: nn.Module
    layer_shapes: tuple[tuple[int, ...], ...]

    def setup(self) -> None:
        for name, shape in zip(Layer._fields, self.layer_shapes, strict=True):
            self.param(name, nn.initializers.zeros, shape)

    def __call__(self, images: jax.Array, train: bool = True) -> jax.Array:
        return pooled(self.backbone(images, train))


def cross_entropy(logits: jax.Array, labels: jax.Array, among: jax.Array) -> jax.Array:
    """Returns the mean cross-entropy of a softmax over the classes of the mask `among`."""
    return optax.softmax_cross_entropy_with_integer_labels(masked(logits, among), labels).mean()


def masked(logits: jax.Array, among: jax.Array) -> jax.Array:
    """Returns the logits, with those outside the mask `among` too low to count."""
    return jnp.where(among, logits, -1e9)
