"""Two simple heads, and the linear algebra that other rivals share with them."""

import jax
import numpy as np
import optax

from real_jax.incremental.heads import Head, Memory, Phase, add_by_class, dot, linear_scores
from real_jax.incremental.padding import pad

Layer = tuple[np.ndarray, np.ndarray]  # Weights [dim, classes] and biases [classes].

_EPOCHS = 20
_BATCH_SIZE = 128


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
        weights = memory.get("weights", np.zeros((phase.features.shape[1], 0), np.float32))
        layer = (
            pad(weights, phase.num_classes, axis=1),
            pad(memory.get("bias", weights[0]), phase.num_classes),
        )
        weights, bias = fit_softmax(layer, unit_rows(phase.features), phase.labels, self.seed)
        return {"weights": weights, "bias": bias}

    def scores(self, memory: Memory, features: np.ndarray) -> np.ndarray:
        return linear_scores(unit_rows(features), memory["weights"]) + memory["bias"]


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Returns each row divided by its length."""
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def class_sums(rows: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Returns the sum of each class's rows, [dim, num_classes]."""
    sums = np.zeros((num_classes, rows.shape[1]), np.float32)
    for label in np.unique(labels):
        sums[label] = rows[labels == label].sum(axis=0, dtype=float)
    return sums.T


def fit_softmax(layer: Layer, rows: np.ndarray, labels: np.ndarray, seed: int) -> Layer:
    """Returns the layer after SGD on the cross-entropy. The rows must have about unit length."""
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(len(labels)) for _ in range(_EPOCHS)])
    batches = np.resize(order, (-(-len(order) // _BATCH_SIZE), _BATCH_SIZE))
    return jax.device_get(_descend(layer, rows, labels, batches))


@jax.jit
def _descend(layer: Layer, rows: jax.Array, labels: jax.Array, batches: jax.Array) -> Layer:
    optimiser = optax.sgd(optax.cosine_decay_schedule(1.0, len(batches)), momentum=0.9)

    def loss(layer: Layer, batch: jax.Array) -> jax.Array:
        logits = dot(rows[batch], layer[0]) + layer[1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[batch]).mean()

    def step(carry: tuple[Layer, optax.OptState], batch: jax.Array) -> tuple[tuple, None]:
        layer, state = carry
        updates, state = optimiser.update(jax.grad(loss)(layer, batch), state)
        return (optax.apply_updates(layer, updates), state), None

    return jax.lax.scan(step, (layer, optimiser.init(layer)), batches)[0][0]
