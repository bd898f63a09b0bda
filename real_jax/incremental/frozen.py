"""The learner that puts a head on the features of frozen backbones."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from real_jax.data.dataset import Split
from real_jax.features.scaling import Scaling
from real_jax.incremental.heads import Head, Memory, Phase, gather_rows
from real_jax.incremental.learner import ImagePhase, Learner
from real_jax.incremental.padding import map_rows


def own_rows(images: Split) -> np.ndarray:
    """Returns the rows whose features this host holds. Digests spread them evenly over hosts."""
    return np.flatnonzero(images.digests % jax.process_count() == jax.process_index())


@dataclasses.dataclass(frozen=True)
class FeatureTable:
    """This host's share of the features of some images.

    Attributes:
        digests: Those of the images, [n].
        features: As the backbones gave them, [n, dim].
    """

    digests: np.ndarray
    features: np.ndarray

    def own(self, images: Split) -> np.ndarray:
        """Returns the features of `own_rows(images)`."""
        order, in_order = self._sorted
        return self.features[order[np.searchsorted(in_order, images.digests[own_rows(images)])]]

    def of(self, images: Split) -> np.ndarray:
        """Returns the features of all these images. All hosts must call it."""
        return gather_rows(self.own(images), own_rows(images))

    @functools.cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.digests, kind="stable")
        return order, self.digests[order]


@dataclasses.dataclass(frozen=True)
class HeadLearner(Learner):
    """Gives a head the scaled features of each phase's images. Its state is the head's memory."""

    head: Head
    table: FeatureTable
    scaling: Scaling

    def learn(self, state: Memory, phase: ImagePhase) -> Memory:
        images = phase.images
        features = self.scaling(self.table.own(images))
        return self.head.learn(
            state, Phase(features, images.labels, phase.num_classes, own_rows(images))
        )

    def scores(self, state: Memory, images: Split) -> np.ndarray:
        features = self.scaling(self.table.own(images))
        own_scores = map_rows(functools.partial(self.head.scores, state), features)
        return gather_rows(own_scores, own_rows(images))

    def describe(self, state: Memory) -> dict[str, Any]:
        return self.head.describe(state)
