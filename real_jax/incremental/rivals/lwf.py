"""Learning without Forgetting (Li and Hoiem, ECCV 2016)."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from real_jax.incremental.fine_tuning import FineTuning, Step, cross_entropy, masked


@dataclasses.dataclass(frozen=True)
class LearningWithoutForgetting(FineTuning):
    """Learns the new classes, while the old ones' outputs on the new images stay as they were.

    As in the paper, the new classes have a softmax of their own. A lone one would learn nothing
    from that, so it competes with the old classes. All compete at prediction.

    Attributes:
        distillation_weight: The paper's λₒ.
        temperature: It softens both distributions over the old classes.
    """

    distillation_weight: float = 10.0
    temperature: float = 2.0

    def loss(self, step: Step) -> tuple[jax.Array, dict[str, jax.Array]]:
        logits = step.layer(step.embed(step.images))
        among = jnp.where(step.is_present.sum() > 1, step.is_present, step.is_known)
        new_loss = cross_entropy(logits, step.labels, among)
        if step.is_first:
            return new_loss, {}
        old_logits = step.state["layer"](step.old_embed(step.images))
        now, before = (masked(x / self.temperature, step.is_old) for x in (logits, old_logits))
        distillation = jnp.mean(optax.softmax_cross_entropy(now, jax.nn.softmax(before)))
        return new_loss + self.distillation_weight * distillation, {"distillation": distillation}
