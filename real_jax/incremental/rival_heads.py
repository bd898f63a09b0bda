"""The heads that REAL's is compared with."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from real_jax.incremental.heads import Head, Memory, Phase, Ridge, dot
from real_jax.models import buffer as buffers

_ROWS_AT_ONCE = 4096
_FINE_TUNING_EPOCHS = 20
_FINE_TUNING_BATCH = 128


@dataclasses.dataclass(frozen=True)
class GaussianKernel(Ridge):
    """GKEAL's buffer: exp(-β |f - c|²), around centres c drawn from the first phase's features.

    Attributes:
        sharpness: β times the mean squared distance between centres.
    """

    sharpness: float = 1.0

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        if not memory:
            rows = np.random.default_rng(self.seed).permutation(len(phase.features))
            memory = {"centres": phase.features[rows[: self.buffer.shape[1]]]}
        return super().learn(memory, phase)

    def expand(self, memory: Memory, features: ArrayLike) -> jax.Array:
        return _gaussian(features, memory["centres"], self.sharpness)


@jax.jit
def _gaussian(features: jax.Array, centres: jax.Array, sharpness: float) -> jax.Array:
    features, centres = features - centres.mean(axis=0), centres - centres.mean(axis=0)
    squares = (centres**2).sum(axis=1)
    distances = (features**2).sum(axis=1, keepdims=True) - 2 * dot(features, centres.T) + squares
    return jnp.exp(-sharpness * distances / (2 * squares.mean() + 1e-12))


@dataclasses.dataclass(frozen=True)
class DualStream(Ridge):
    """DS-AL: a second ridge regression, on tanh(features · buffer), fits the first's residual.

    Each residual is that of its own phase's weights, so the result depends on the phase split.

    Attributes:
        compensation: The weight of the second stream's scores.
    """

    compensation: float = 0.6

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        num_old = memory["main"].num_classes if memory else 0
        memory = super().learn(memory, phase)
        weights = np.asarray(memory["main"].weights, np.float32)
        parts = np.split(phase.features, range(_ROWS_AT_ONCE, len(phase.labels), _ROWS_AT_ONCE))
        fitted = np.concatenate([dot(self.expand(memory, part), weights) for part in parts])
        residual = (phase.labels[:, None] == np.arange(phase.num_classes)) - fitted
        residual[:, :num_old] = 0  # New images say nothing true about the old classes' residual.
        return self.fit_ridge(memory, "compensation", self._second_expansion, phase, residual)

    def scores(self, memory: Memory, features: np.ndarray) -> jax.Array:
        correction = dot(self._second_expansion(features), memory["compensation_weights"])
        return super().scores(memory, features) + self.compensation * correction

    def _second_expansion(self, features: ArrayLike) -> jax.Array:
        return jnp.tanh(buffers.project(features, self.buffer))


class NearestMean(Head):
    """The class whose mean direction is nearest by cosine."""

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        sums = _with_columns(memory.get("sums"), phase)
        np.add.at(sums.T, phase.labels, _unit(phase.features))
        return {"sums": sums}

    def scores(self, memory: Memory, features: np.ndarray) -> jax.Array:
        return dot(_unit(features), _unit(memory["sums"].T).T)


class FineTuned(Head):
    """A linear layer trained by SGD on each phase's images alone. It forgets earlier ones."""

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        rng, count = np.random.default_rng(self.seed), len(phase.labels)
        order = np.concatenate([rng.permutation(count) for _ in range(_FINE_TUNING_EPOCHS)])
        batches = np.resize(order, (-(-len(order) // _FINE_TUNING_BATCH), _FINE_TUNING_BATCH))
        weights = _with_columns(memory.get("weights"), phase)
        bias = np.zeros(phase.num_classes, np.float32)
        bias[: len(memory.get("bias", ()))] = memory.get("bias", ())
        layer = _descend((weights, bias), _unit(phase.features), phase.labels, batches)
        return dict(zip(("weights", "bias"), map(np.asarray, layer), strict=True))

    def scores(self, memory: Memory, features: np.ndarray) -> jax.Array:
        return dot(_unit(features), memory["weights"]) + memory["bias"]


Layer = tuple[jax.Array, jax.Array]


@jax.jit
def _descend(layer: Layer, features: jax.Array, labels: jax.Array, batches: jax.Array) -> Layer:
    optimiser = optax.sgd(optax.cosine_decay_schedule(1.0, len(batches)), momentum=0.9)

    def loss(layer: Layer, rows: jax.Array) -> jax.Array:
        logits = dot(features[rows], layer[0]) + layer[1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean()

    def step(carry: tuple[Layer, optax.OptState], rows: jax.Array) -> tuple[tuple, None]:
        layer, state = carry
        updates, state = optimiser.update(jax.grad(loss)(layer, rows), state)
        return (optax.apply_updates(layer, updates), state), None

    return jax.lax.scan(step, (layer, optimiser.init(layer)), batches)[0][0]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def _with_columns(matrix: np.ndarray | None, phase: Phase) -> np.ndarray:
    """A copy of [dim, classes], with a column of zeros for each new class."""
    if matrix is None:
        matrix = np.zeros((phase.features.shape[1], 0), np.float32)
    return np.pad(matrix, ((0, 0), (0, phase.num_classes - matrix.shape[1])))


HEADS: dict[str, type[Head]] = {
    "ridge": Ridge,
    "gkeal": GaussianKernel,
    "dsal": DualStream,
    "nearest_mean": NearestMean,
    "fine_tuned": FineTuned,
}
