"""The classifier of `real-jax learn` for scikit-learn, over features that you bring."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from real_jax import analytic
from real_jax.classifier import class_statistics
from real_jax.classifier.class_statistics import DEFAULT_WIDTH, places, regroup
from real_jax.models.buffer import random_buffer

_FLOATS = [np.float64, np.float32]


class AnalyticClassifier(ClassifierMixin, BaseEstimator):
    """Calibrated ridge regression on ReLU(X · B), with a fixed random B.

    Any sequence of `partial_fit` calls equals one `fit` on all their rows. There is no intercept,
    so a row's direction decides its class: use embeddings, or standardised features.

    Args:
        width: The number of columns of B.
        gamma: The ridge penalty. By default, the mean squared norm of the expanded rows.
        random_state: The seed of B, an integer.
    """

    def __init__(
        self, width: int = DEFAULT_WIDTH, gamma: float | None = None, random_state: int = 0
    ) -> None:
        self.width = width
        self.gamma = gamma
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Starts afresh."""
        return self._learn(X, y, afresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: Any = None) -> Self:
        """Adds rows of old or new classes. `classes` is ignored: none needs announcing."""
        return self._learn(X, y, afresh=not hasattr(self, "classes_"))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores [n, classes]; for two classes, the second's less the first's, [n]."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "classes_")
        features = validate_data(self, X, reset=False, dtype=_FLOATS)
        return class_statistics.scores(self.weights_, self.buffer_, features)

    def _learn(self, X: ArrayLike, y: ArrayLike, afresh: bool) -> Self:
        check_scalar(self.width, "width", numbers.Integral, min_val=1)
        check_scalar(self.random_state, "random_state", numbers.Integral, min_val=0)
        features, names = validate_data(self, X, y, reset=afresh, dtype=_FLOATS)
        check_classification_targets(names)
        if afresh:
            buffer = random_buffer(features.shape[1], self.width, self.random_state)
            classes = np.unique(names)
            statistics = analytic.init_statistics(self.width, len(classes))
        else:
            buffer, classes = self.buffer_, unique_labels(self.classes_, names)
            statistics = regroup(self.statistics_, self.classes_.tolist(), classes.tolist())
        labels = places(names.tolist(), classes.tolist())
        statistics = class_statistics.accumulate(statistics, buffer, features, labels)
        self.weights_: np.ndarray = class_statistics.solve(statistics, self.gamma)
        self.buffer_: np.ndarray = buffer
        self.statistics_: analytic.Statistics = statistics
        self.classes_: np.ndarray = classes
        return self
