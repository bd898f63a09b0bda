"""From sums to scores and probabilities, for stored models and the estimator alike."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from real_jax.classifier import sums as summing
from real_jax.classifier.sums import NO_COLUMN, Sums
from real_jax.incremental import readout

DEFAULT_WIDTH = 4096
# These two are assumed until some class has two rows.
_USUAL_SPREAD, _USUAL_SCORE_VARIANCE = 0.25, 0.001
_SPREAD_RANGE = (0.13, 0.5)  # Near-copies would otherwise drive γ to 0.
_CLASSES_SAMPLED = 256
_NEVER = -1e6  # The score of a class that has no rows. Its probability is 0.


@dataclasses.dataclass(frozen=True)
class Ridge:
    """The settings that turn features into scores.

    Attributes:
        unit_features: Whether each image's features are first scaled to a root mean square of 1.
        gamma: The least ridge penalty.
        gamma_share: The penalty as a share of the rows' mean squared norm, if that is more. None
            chooses the share from the data.
        calibrate: As `readout.class_factors` takes it.
    """

    unit_features: bool = True
    gamma: float = 0.0
    gamma_share: float | None = None
    calibrate: bool | None = True


@dataclasses.dataclass(frozen=True)
class Scorer:
    """A solved classifier.

    Attributes:
        unit_features: As in `Ridge`.
        buffer: The random layer, [dim, width].
        weights: The calibrated weights, [width, classes].
        offsets: What is added to the scores, [classes]. It is 0 for a class that has rows.
        sharpness: The probabilities are the softmax of the scores times this.
    """

    unit_features: bool
    buffer: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    sharpness: float

    def scores(self, features: Any) -> Any:
        """Returns [n, classes] for scaled features [n, dim]. JAX can trace it."""
        return expand(features, self.buffer, self.unit_features) @ self.weights + self.offsets

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Returns [n, classes], in which each row sums to 1."""
        odds = np.exp(self.sharpness * (scores - scores.max(axis=1, keepdims=True)))
        return odds / odds.sum(axis=1, keepdims=True)


def unit_size(features: Any) -> Any:
    """Scales each row to a root mean square of 1. A row of zeros stays as it is."""
    largest = abs(features).max(axis=1, keepdims=True)  # Dividing by it first avoids overflow.
    features = features / (largest + (largest == 0))
    return features / ((features**2).mean(axis=1, keepdims=True) ** 0.5 + (largest == 0))


def expand(features: Any, buffer: np.ndarray, unit_features: bool) -> Any:
    """Returns the rows, ReLU(features · buffer), in the precision of the features."""
    return ((unit_size(features) if unit_features else features) @ buffer).clip(0)


def fit(sums: Sums, num_classes: int, buffer: np.ndarray, ridge: Ridge) -> Scorer:
    """Solves for the first `num_classes` columns of the sums. Any others are retired classes."""
    problem, gamma = _pose(sums, num_classes, ridge)
    weights, counts = summing.solve(problem, gamma, problem.cross), problem.counts
    energies = (weights * problem.cross).sum(axis=0)
    factors = readout.class_factors(energies, counts, ridge.calibrate)
    sharpness = _sharpness(sums, gamma, weights, factors)
    offsets = np.where(counts > 0, 0, _NEVER)
    return Scorer(ridge.unit_features, buffer.astype(float), weights * factors, offsets, sharpness)


def leave_one_out(
    sums: Sums, num_classes: int, ridge: Ridge, rows: np.ndarray, memberships: np.ndarray
) -> np.ndarray:
    """Returns each row's scores, [n, num_classes], from the sums without it, at the same γ.

    Args:
        sums: Sums that hold the rows.
        num_classes: As `fit` takes it.
        ridge: As `fit` takes it.
        rows: [n, width].
        memberships: How often each row counts in each column, and last in none, [n, columns + 1].
    """
    problem, gamma = _pose(sums, num_classes, ridge)
    targets, retired = memberships[:, :num_classes], memberships[:, num_classes:-1]
    # Leaving a row x out takes v vᵀ from XᵀX. A retired row is there as its class's spread.
    removed = rows * np.sqrt(memberships.sum(axis=1, keepdims=True))
    for row, column in zip(*np.nonzero(retired), strict=True):
        count, total = sums.counts[num_classes + column], sums.cross[:, num_classes + column]
        removed[row] = (rows[row] - total / count) * np.sqrt(count / max(count - 1, 1))

    sides = np.hstack([problem.cross, removed.T])
    weights, solved = np.hsplit(summing.solve(problem, gamma, sides), [num_classes])
    vv, xv = ((side * solved.T).sum(axis=1, keepdims=True) for side in (removed, rows))
    xx = vv / memberships.sum(axis=1, keepdims=True)  # xᵀ R x, wherever there are targets.
    fitted = rows @ weights
    # The Sherman-Morrison formula, for the scores and for the classes' energies sᵀ R s.
    shift = removed @ weights - xv * targets
    scores = fitted - xx * targets + xv * shift / (1 - vv)
    energies = (weights * problem.cross).sum(axis=0) + shift**2 / (1 - vv)
    energies += targets * (xx * targets - 2 * fitted)
    counts = problem.counts - targets
    factors = readout.class_factors(energies, counts, ridge.calibrate)
    return np.where(counts > 0, scores * factors, _NEVER)


def _pose(sums: Sums, num_classes: int, ridge: Ridge) -> tuple[Sums, float]:
    """The sums to solve, and their γ.

    A retired class's rows have the target 0, so they would count against any class that looks
    like them. Taking out their mean leaves only their spread, which helps every class.
    """
    mean_square_norm = sums.squares.sum() / sums.total if sums.total else 0.0
    # Tight classes, such as products, need little regularisation, and loose ones need much.
    spread = _spread(sums)
    share = (spread / (1 - spread)) ** 2 if ridge.gamma_share is None else ridge.gamma_share
    gamma = readout.choose_gamma(ridge.gamma, share, mean_square_norm) or 1.0  # If all rows are 0.

    def retired_means() -> Iterator[summing.Chunk]:
        counts = sums.counts[num_classes:]
        yield (sums.cross[:, num_classes:] / counts).T, np.full(len(counts), NO_COLUMN), counts

    if len(sums.counts) > num_classes:
        sums = summing.add(sums, retired_means(), sign=-1)
    cross, counts = sums.cross[:, :num_classes], sums.counts[:num_classes]
    return dataclasses.replace(sums, cross=cross, counts=counts), gamma


def _spread(sums: Sums) -> float:
    """The rows' variance within classes, as a share of their mean squared norm."""
    is_used, squares = sums.counts > 0, sums.squares.sum()
    of_means = ((sums.cross**2).sum(axis=0)[is_used] / sums.counts[is_used]).sum()
    within = sums.total * (1 - of_means / squares) if squares else 0.0
    return float(np.clip((within + _USUAL_SPREAD) / (_repeats(sums) + 1), *_SPREAD_RANGE))


def _repeats(sums: Sums) -> float:
    """The number of rows beyond each class's first, which alone tell of a spread."""
    return max(sums.total - np.count_nonzero(sums.counts), 0)


def _sharpness(sums: Sums, gamma: float, weights: np.ndarray, factors: np.ndarray) -> float:
    """The factor that makes the softmax of the scores calibrated, from the sums alone.

    Its inverse, the temperature, has a floor for photos that are unlike any that were learned, and
    grows with the scores' variance within classes, as in linear discriminant analysis. Small
    classes understate that variance, and give new photos lower scores, the more so if they are
    loose. The constants minimise the held-out log loss over tasks of 2 to 100 classes with 2 to
    100 images each: grocery photos, CIFAR-100 and digits, with strong and with weak features.
    """
    known = np.flatnonzero(factors)
    if len(known) < 2:
        return 1.0
    sample = known[:: 1 + len(known) // _CLASSES_SAMPLED]
    counts, sampled = sums.counts[known], weights[:, sample]
    by_class = sums.cross.T[known] @ sampled  # The sum of each class's scores.
    energies = by_class[known.searchsorted(sample), np.arange(len(sample))]
    # XᵀX W = XᵀY - γ W gives the sum of all squared scores.
    within = energies - gamma * (sampled**2).sum(axis=0) - (1 / counts) @ by_class**2
    own_score = np.mean(factors[sample] * energies / sums.counts[sample])
    within = np.mean(within * (factors[sample] / own_score) ** 2) * len(known) / (len(known) - 1)
    variance, size = (within + _USUAL_SCORE_VARIANCE) / (_repeats(sums) + 1), max(counts.mean(), 1)
    temperature = 0.11 / len(known) ** 0.1 + 2.3 * variance * (1 + 16 / size)
    return float((1 + 8 * _spread(sums) ** 2 / size) / (temperature * own_score))
