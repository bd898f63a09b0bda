"""FeTrIL (Petit et al., WACV 2023): new classes' features, moved, stand in for old classes'."""

import dataclasses

import numpy as np

from real_jax.incremental.heads import Head, Memory, Phase, add_by_class, linear_scores
from real_jax.incremental.linear import class_sums, unit_rows

_ROWS_AT_ONCE = 4096


@dataclasses.dataclass(frozen=True)
class FeatureTranslation(Head):
    """Keeps each class's mean, and trains linear support vector machines anew in each phase.

    An absent class gets the features of the present class whose mean is nearest by cosine, moved
    by the difference of the two means. All features are then given unit length.

    Attributes:
        svm_cost: The weight C of the squared hinge loss, beside half the weights' squared norm.
    """

    svm_cost: float = 10.0

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        added = class_sums(phase.features, phase.labels, phase.num_classes)
        sums = add_by_class(memory.get("sums"), added)
        counts = add_by_class(memory.get("counts"), phase.counts)
        rows, labels = _with_pseudo_features(phase, (sums / counts).T.astype(np.float32))
        weights = _fit_svms(_svm_rows(rows), labels, phase.num_classes, self.svm_cost)
        return {"sums": sums, "counts": counts, "weights": weights}

    def scores(self, memory: Memory, features: np.ndarray) -> np.ndarray:
        return linear_scores(_svm_rows(features), memory["weights"])


def _with_pseudo_features(phase: Phase, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    present, absent = np.flatnonzero(phase.counts), np.flatnonzero(phase.counts == 0)
    nearest = present[(means[absent] @ unit_rows(means[present]).T).argmax(axis=1)]
    rows, labels = [phase.features], [phase.labels]
    for label, donor in zip(absent, nearest, strict=True):
        given = phase.features[phase.labels == donor]
        rows.append(given + (means[label] - given.mean(axis=0)))
        labels.append(np.full(len(given), label))
    return np.concatenate(rows), np.concatenate(labels)


def _svm_rows(features: np.ndarray) -> np.ndarray:
    """Of unit length, with a 1 for the intercept, which is penalised as in LIBLINEAR."""
    return np.pad(unit_rows(features), ((0, 0), (0, 1)), constant_values=1)


def _fit_svms(rows: np.ndarray, labels: np.ndarray, num_classes: int, cost: float) -> np.ndarray:
    """Each class against the rest, all at once, which is many times faster than in turn."""
    import scipy.optimize  # Slow to import.

    # L-BFGS works on whitened weights, in which it needs a few dozen steps. About this share of
    # the rows ends within a class's margin.
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(float) * min(1, 4 / num_classes))
    whitening = axes / np.sqrt(1 + 2 * cost * variances.clip(0))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = whitening @ flat.reshape(-1, num_classes)
        value, gradient = (weights**2).sum() / 2, weights.copy()
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            scores = rows[part] @ weights.astype(np.float32)
            own = np.arange(len(scores)), labels[part]
            errors = np.maximum(scores + 1, 0)
            errors[own] = np.minimum(scores[own] - 1, 0)
            value += cost * np.square(errors).sum(dtype=float)
            gradient += 2 * cost * (rows[part].T @ errors)
        return value, (whitening.T @ gradient).ravel()

    start, options = np.zeros(rows.shape[1] * num_classes), {"ftol": 1e-6, "maxiter": 200}
    found = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return (whitening @ found.x.reshape(-1, num_classes)).astype(np.float32)
