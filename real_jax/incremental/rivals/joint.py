"""Joint training, the upper bound."""

import jax
import numpy as np

from real_jax.incremental.fine_tuning import FineTuning, State, Step, cross_entropy
from real_jax.incremental.learner import ImagePhase


class JointTraining(FineTuning):
    """Goes on training with the cross-entropy, on every image so far."""

    keeps_exemplars = True

    def learn(self, state: State, phase: ImagePhase) -> State:
        images = phase.with_earlier(np.arange(len(phase.earlier_images)))
        return self.train({**state, "layer": self.grown_layer(state, phase)}, phase, images)

    def loss(self, step: Step) -> tuple[jax.Array, dict[str, jax.Array]]:
        logits = step.layer(step.embed(step.images))
        return cross_entropy(logits, step.labels, among=step.is_known), {}
