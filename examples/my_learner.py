"""A learner of one's own, which trains the backbone in each phase, and the config that selects it.

PYTHONPATH=examples real-jax run --config=examples/my_learner.py
"""

import dataclasses

from real_jax.experiment.config import load_config
from real_jax.incremental.fine_tuning import FineTuning, cross_entropy


@dataclasses.dataclass(frozen=True)
class Anchored(FineTuning):
    """Learns each phase's classes, while their images' features stay near where they were."""

    anchor_weight: float = 1.0

    def loss(self, step):
        features = step.embed(step.images)
        drift = ((features - step.old_embed(step.images)) ** 2).mean()
        loss = cross_entropy(step.layer(features), step.labels, among=step.is_present)
        return loss + self.anchor_weight * drift, {"drift": drift}


def get_config():
    config = load_config("digits")
    config.method = "my_learner:Anchored"
    config.analytic.backbone = "supervised"  # The stage whose backbone it starts from.
    config.data.tasks = (4, 3, 3)
    config.learner.update(epochs=5, batch_size=64, learning_rate=0.02)
    with config.unlocked():  # A new key reaches the attribute of its name.
        config.learner.anchor_weight = 10.0
    return config
