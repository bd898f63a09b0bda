"""FeCAM (Goswami et al., NeurIPS 2023): the nearest class by its own Mahalanobis distance."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from real_jax.incremental.heads import Head, Memory, Phase, dot
from real_jax.incremental.linear import unit_rows


class Gaussian(NamedTuple):
    """What is kept of one class.

    Attributes:
        size: The number of its images.
        mean: The mean of their transformed features, [dim].
        scatter: Their sum of squares about that mean, [dim, dim].
        whitening: A, [dim, dim], where A Aᵀ is the inverse of the shrunk correlation matrix.
    """

    size: int
    mean: np.ndarray
    scatter: np.ndarray
    whitening: np.ndarray


@dataclasses.dataclass(frozen=True)
class Mahalanobis(Head):
    """Keeps a mean and a covariance for each class.

    Attributes:
        tukey_power: Features are first raised to this power, keeping their sign.
        shrinkage: The multiples of a covariance's mean diagonal and mean off-diagonal entry that
            are added to those entries, before it is normalised to a correlation matrix.
    """

    tukey_power: float = 0.5
    shrinkage: tuple[float, float] = (1.0, 1.0)

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        classes = dict(memory)
        for label in np.unique(phase.labels).tolist():
            rows = self._transformed(phase.features[phase.labels == label]).astype(float)
            size, mean = len(rows), rows.mean(axis=0)
            scatter = (rows - mean).T @ (rows - mean)
            if old := classes.get(label):
                step, share = mean - old.mean, size / (size + old.size)
                scatter += old.scatter + old.size * share * np.outer(step, step)
                size, mean = size + old.size, old.mean + share * step
            arrays = mean, scatter, self._whitening(scatter)
            classes[label] = Gaussian(size, *(array.astype(np.float32) for array in arrays))
        return classes

    def scores(self, memory: Memory, features: np.ndarray) -> np.ndarray:
        rows = jax.device_put(unit_rows(self._transformed(features)))
        classes = [memory[label] for label in range(len(memory))]
        distances = [_distances(rows, unit_rows(c.mean[None]), c.whitening) for c in classes]
        return -np.stack(distances, axis=1)

    def _transformed(self, features: np.ndarray) -> np.ndarray:
        return np.sign(features) * np.abs(features) ** self.tukey_power

    def _whitening(self, scatter: np.ndarray) -> np.ndarray:
        """The scatter serves as the covariance, since its scale cancels."""
        import scipy.linalg  # Slow to import.

        dim, trace = len(scatter), np.trace(scatter)
        if trace == 0:  # One image has no spread.
            return np.eye(dim)
        on = self.shrinkage[0] * trace / dim
        off = self.shrinkage[1] * (scatter.sum() - trace) / max(1, dim * (dim - 1))
        # Outside these bounds the matrix need not be positive definite.
        off = np.clip(off, -0.99 * on / dim, 0.99 * on)
        shrunk = scatter + off + (on - off) * np.eye(dim)
        spread = np.sqrt(np.diag(shrunk))
        root = scipy.linalg.cholesky(shrunk / np.outer(spread, spread))
        return scipy.linalg.solve_triangular(root, np.eye(dim))


@jax.jit
def _distances(rows: jax.Array, mean: jax.Array, whitening: jax.Array) -> jax.Array:
    return (dot(rows - mean, whitening) ** 2).sum(axis=1)
