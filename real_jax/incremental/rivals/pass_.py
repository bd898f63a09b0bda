"""PASS (Zhu et al., CVPR 2021): prototype augmentation and self-supervision."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from real_jax.data.dataset import Split
from real_jax.incremental.fine_tuning import FineTuning, Layer, State, Step, cross_entropy
from real_jax.incremental.learner import ImagePhase
from real_jax.incremental.padding import pad, padded_length

_TURNS = 4


@dataclasses.dataclass(frozen=True)
class PrototypeAugmentation(FineTuning):
    """Learns each quarter turn of a class as a class, and old classes from their noisy means.

    The layer has a leading axis for the turns. The state keeps each class's mean features, its
    "prototypes", and the noise's "radius", which is the mean spread of the first phase's classes.

    Attributes:
        prototype_weight: The paper's λ, for the cross-entropy of the noisy prototypes.
        distillation_weight: The paper's γ, for the distance between old and new features.
        temperature: It divides the logits.
    """

    prototype_weight: float = 1.0
    distillation_weight: float = 10.0
    temperature: float = 0.1

    def learn(self, state: State, phase: ImagePhase) -> State:
        if phase.number > 0:  # With as many spare classes as the layer has while it is trained.
            padded = pad(state["prototypes"], padded_length(phase.num_classes))
            state = {**state, "prototypes": padded}
        state = super().learn(state, phase)
        features, labels = self.features(state, phase.images), phase.images.labels
        by_class = [features[labels == c] for c in range(phase.num_old_classes, phase.num_classes)]
        means = np.stack([rows.mean(axis=0) for rows in by_class])
        if phase.number == 0:
            radius = np.sqrt(np.mean([rows.var(axis=0) for rows in by_class]))
            return {**state, "prototypes": means, "radius": radius}
        old = state["prototypes"][: phase.num_old_classes]
        return {**state, "prototypes": np.concatenate([old, means])}

    def new_layer(self, state: State, images: Split) -> Layer:
        layer = super().new_layer(state, images)
        # Every turn starts with the upright class's weights, and training tells them apart.
        weights, bias = (np.tile(a * self.temperature, (_TURNS, 1, 1)) for a in layer[:2])
        return Layer(weights, bias)

    def scores(self, state: State, images: Split) -> np.ndarray:
        return super().scores(state, images)[0]

    def loss(self, step: Step) -> tuple[jax.Array, dict[str, jax.Array]]:
        def turned_cross_entropy(
            features: jax.Array, labels: jax.Array, turns: jax.Array | int
        ) -> jax.Array:
            logits = jnp.hstack(list(step.layer(features))) / self.temperature
            among = jnp.tile(step.is_known, _TURNS)
            return cross_entropy(logits, turns * len(step.is_known) + labels, among)

        count = len(step.labels)
        images = jnp.concatenate([jnp.rot90(step.images, k, axes=(1, 2)) for k in range(_TURNS)])
        features, turns = step.embed(images), jnp.arange(_TURNS).repeat(count)
        new_loss = turned_cross_entropy(features, jnp.tile(step.labels, _TURNS), turns)
        if step.is_first:
            return new_loss, {}
        prototype_loss = turned_cross_entropy(*noisy_prototypes(step), turns=0)
        # The constant keeps the gradient finite where the features have not moved yet.
        distance = jnp.sqrt(((features - step.old_embed(images)) ** 2).sum(axis=1) + 1e-12).mean()
        old_loss = self.prototype_weight * prototype_loss + self.distillation_weight * distance
        return new_loss + old_loss, {"prototype_loss": prototype_loss, "distance": distance}


def noisy_prototypes(step: Step) -> tuple[jax.Array, jax.Array]:
    """Returns features and labels of old classes, drawn at random, one for each image."""
    label_key, noise_key = jax.random.split(step.key)
    labels = jax.random.randint(label_key, step.labels.shape, 0, step.is_old.sum())
    prototypes = step.state["prototypes"][labels]
    noise = step.state["radius"] * jax.random.normal(noise_key, prototypes.shape)
    return prototypes + noise, labels
