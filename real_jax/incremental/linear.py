"""Linear classifiers of features, and the sums that they are made from."""

import jax
import numpy as np
import optax

from real_jax.incremental.heads import dot

Linear = tuple[np.ndarray, np.ndarray]  # Weights [dim, classes] and biases [classes].

_BATCH_SIZE = 128


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Returns each row divided by its length."""
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def class_sums(rows: np.ndarray, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Returns the sum of each class's rows, [dim, num_classes]."""
    sums = np.zeros((num_classes, rows.shape[1]), np.float32)
    for label in np.unique(labels):
        sums[label] = rows[labels == label].sum(axis=0, dtype=float)
    return sums.T


def fit_softmax(
    layer: Linear, rows: np.ndarray, labels: np.ndarray, epochs: int, seed: int
) -> Linear:
    """Returns the layer after SGD on the cross-entropy. The rows must have about unit length."""
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(len(labels)) for _ in range(epochs)])
    batches = np.resize(order, (-(-len(order) // _BATCH_SIZE), _BATCH_SIZE))
    return jax.device_get(_descend(layer, rows, labels, batches))


@jax.jit
def _descend(layer: Linear, rows: jax.Array, labels: jax.Array, batches: jax.Array) -> Linear:
    optimiser = optax.sgd(optax.cosine_decay_schedule(1.0, len(batches)), momentum=0.9)

    def loss(layer: Linear, batch: jax.Array) -> jax.Array:
        logits = dot(rows[batch], layer[0]) + layer[1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[batch]).mean()

    def step(carry: tuple[Linear, optax.OptState], batch: jax.Array) -> tuple[tuple, None]:
        layer, state = carry
        updates, state = optimiser.update(jax.grad(loss)(layer, batch), state)
        return (optax.apply_updates(layer, updates), state), None

    return jax.lax.scan(step, (layer, optimiser.init(layer)), batches)[0][0]
