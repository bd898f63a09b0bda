"""Two simple heads, which show what the others gain."""

import numpy as np

from real_jax.incremental.heads import Head, Memory, Phase, add_by_class, linear_scores
from real_jax.incremental.linear import class_sums, fit_softmax, unit_rows

_EPOCHS = 20


class NearestMean(Head):
    """The class whose mean direction is nearest by cosine."""

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        sums = class_sums(unit_rows(phase.features), phase.labels, phase.num_classes)
        return {"sums": add_by_class(memory.get("sums"), sums)}

    def scores(self, memory: Memory, features: np.ndarray) -> np.ndarray:
        return linear_scores(unit_rows(features), unit_rows(memory["sums"].T).T)


class FineTuned(Head):
    """A linear layer that SGD trains on each phase's images alone. It forgets earlier ones."""

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        rows = unit_rows(phase.features)
        zeros = np.zeros((rows.shape[1], phase.num_classes), np.float32)
        layer = (
            add_by_class(memory.get("weights"), zeros),
            add_by_class(memory.get("bias"), zeros[0]),
        )
        weights, bias = fit_softmax(layer, rows, phase.labels, _EPOCHS, self.seed)
        return {"weights": weights, "bias": bias}

    def scores(self, memory: Memory, features: np.ndarray) -> np.ndarray:
        return linear_scores(unit_rows(features), memory["weights"]) + memory["bias"]
