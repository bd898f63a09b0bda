"""LUCIR (Hou et al., CVPR 2019): a cosine classifier, rebalanced, that replays exemplars."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from real_jax.data.dataset import Split
from real_jax.incremental.fine_tuning import FineTuning, Layer, State, Step, cross_entropy, masked
from real_jax.incremental.learner import ImagePhase
from real_jax.incremental.linear import class_sums, unit_rows
from real_jax.support import collectives

_INITIAL_SCALE = 16.0  # The paper starts at 1, but learns it over a whole base training.
_HARD_NEGATIVES = 2


@dataclasses.dataclass(frozen=True)
class Rebalancing(FineTuning):
    """Trains on the new images and the exemplars, whose digests are the state's "exemplars".

    Attributes:
        exemplars: The number of images that are kept of each class, chosen by herding.
        distillation_weight: The paper's base λ, for the cosine between old and new features.
        margin: By which an exemplar's own cosine should pass those of the nearest new classes.
    """

    keeps_exemplars = True

    exemplars: int = 20
    distillation_weight: float = 5.0
    margin: float = 0.5

    def learn(self, state: State, phase: ImagePhase) -> State:
        kept = np.isin(phase.earlier_images.digests, state.get("exemplars", np.zeros(0, np.uint64)))
        images = phase.with_earlier(kept)
        start = {"backbone": state["backbone"], "layer": self.grown_layer(state, phase)}
        state = self.train(start, phase, images)

        is_present = np.isin(images.labels, phase.images.labels)
        candidates, digests = images.take(is_present), [images.digests[~is_present]]
        features = unit_rows(self.features(state, candidates))
        for label in np.unique(candidates.labels):
            is_own = candidates.labels == label
            digests.append(candidates.digests[is_own][herd(features[is_own], self.exemplars)])
        return {**state, "exemplars": np.concatenate(digests)}

    def new_layer(self, state: State, images: Split) -> Layer:
        """A new class starts with the mean direction of its features."""
        features, labels = self.features(state, images), images.labels - images.labels.min()
        weights = unit_rows(class_sums(unit_rows(features), labels, labels.max() + 1).T).T
        return Layer(weights, np.zeros_like(weights[0]), np.float32(_INITIAL_SCALE))

    def scores(self, state: State, images: Split) -> np.ndarray:
        return unit_rows(self.features(state, images)) @ unit_rows(state["layer"].weights.T).T

    def loss(self, step: Step) -> tuple[jax.Array, dict[str, jax.Array]]:
        features = _unit(step.embed(step.images))
        weights = jnp.where(step.is_old, step.state["layer"].weights, step.layer.weights)
        cosines = features @ _unit(weights.T).T
        loss = cross_entropy(step.layer.scale * cosines, step.labels, among=step.is_known)
        if step.is_first:
            return loss, {}
        is_new = step.is_known & ~step.is_old
        # The more old classes there are for each new one, the more there is to preserve.
        weight = self.distillation_weight * jnp.sqrt(step.is_old.sum() / is_new.sum())
        distillation = 1 - (features * _unit(step.old_embed(step.images))).sum(axis=1).mean()

        own = jnp.take_along_axis(cosines, step.labels[:, None], axis=1)
        nearest, _ = jax.lax.top_k(masked(cosines, is_new), _HARD_NEGATIVES)
        is_exemplar = step.is_old[step.labels]
        shortfall = is_exemplar * jax.nn.relu(self.margin - own + nearest).mean(axis=1)
        ranking = shortfall.mean() / (collectives.mean(is_exemplar.mean()) + 1e-12)
        figures = {"distillation": distillation, "ranking": ranking}
        return loss + weight * distillation + ranking, figures


def herd(features: np.ndarray, count: int) -> np.ndarray:
    """Returns rows, each the one that brings the mean of those so far nearest the mean of all."""
    centred = features - features.mean(axis=0)
    chosen: list[int] = []
    for _ in range(min(count, len(features))):
        distances = np.linalg.norm(centred + centred[chosen].sum(axis=0), axis=1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return np.array(chosen, int)


def _unit(rows: jax.Array) -> jax.Array:
    return rows * jax.lax.rsqrt((rows**2).sum(axis=1, keepdims=True) + 1e-12)
