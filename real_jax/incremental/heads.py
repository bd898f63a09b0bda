"""Classifiers that learn frozen features one phase at a time."""

import abc
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.incremental import ridge
from real_jax.incremental.calibration import calibrate
from real_jax.models import buffer as buffers
from real_jax.support.progress import log

Memory = dict[str, Any]  # Arrays and `analytic.State`s by name; empty before the first phase.


class Phase(NamedTuple):
    """The features [n, dim] and labels [n] of new classes, and the number of classes so far."""

    features: np.ndarray
    labels: np.ndarray
    num_classes: int


@dataclasses.dataclass(frozen=True)
class Head(abc.ABC):
    """Pure functions over a `Memory`, which is all that one phase hands to the next.

    Attributes:
        buffer: The random layer, [dim, width].
        gamma: The ridge penalty.
        relative_gamma: Whether `gamma` is in units of the first phase's mean squared row norm.
        calibrate: Whether ridge scores are made independent of each class's image count.
        gamma_floor: The least absolute γ, in those units, if the first phase has few images.
        seed: For whatever else the head draws.
    """

    buffer: np.ndarray
    gamma: float = 0.1
    relative_gamma: bool = False
    calibrate: bool = False
    gamma_floor: float = 0.0
    seed: int = 0

    @abc.abstractmethod
    def learn(self, memory: Memory, phase: Phase) -> Memory:
        """The memory after this phase."""

    @abc.abstractmethod
    def scores(self, memory: Memory, features: np.ndarray) -> jax.Array:
        """[n, classes so far]; the highest is the prediction."""

    def absolute_gamma(self, expand: ridge.Expand, first_phase: np.ndarray) -> float:
        if self.relative_gamma:
            return self.gamma * ridge.mean_square_norm(expand, first_phase)
        # With about as many rows as columns, a small γ fits the noise.
        if self.gamma_floor and len(first_phase) < 2 * self.buffer.shape[1]:
            floor = self.gamma_floor * ridge.mean_square_norm(expand, first_phase)
            if floor > self.gamma:
                log.info(f"γ is {floor:.3g}, from analytic.gamma_floor")
                return floor
        return self.gamma

    def fit_ridge(
        self, memory: Memory, name: str, expand: ridge.Expand, phase: Phase, targets: np.ndarray
    ) -> Memory:
        """Updates the state `memory[name]`, and its float32 weights `memory[f"{name}_weights"]`."""
        is_first = name not in memory
        gamma = self.absolute_gamma(expand, phase.features) if is_first else memory[name].gamma
        state = ridge.learn(
            memory.get(name),
            expand,
            phase.features,
            targets,
            num_classes=phase.num_classes,
            gamma=gamma,
        )
        return {**memory, name: state, f"{name}_weights": np.asarray(state.weights, np.float32)}


class Ridge(Head):
    """REAL's and ACIL's classifier: ridge regression on ReLU(features · buffer)."""

    def expand(self, memory: Memory, features: ArrayLike) -> jax.Array:
        return buffers.expand(features, self.buffer)

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        def expand(features: np.ndarray) -> jax.Array:
            return self.expand(memory, features)

        learned = self.fit_ridge(memory, "main", expand, phase, phase.labels)
        if self.calibrate:
            sums = ridge.class_sums(expand, *phase)
            if "sums" in memory:
                sums[:, : memory["sums"].shape[1]] += memory["sums"]
            weights = calibrate(np.asarray(learned["main"].weights), sums)
            learned |= {"sums": sums, "main_weights": weights.astype(np.float32)}
        return learned

    def scores(self, memory: Memory, features: np.ndarray) -> jax.Array:
        return dot(self.expand(memory, features), memory["main_weights"])


def dot(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """In full float32, which accelerators do not use by default."""
    return jnp.matmul(a, b, precision="highest")
