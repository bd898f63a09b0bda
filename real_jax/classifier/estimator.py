"""The classifier of `real-jax learn` for scikit-learn, over features that you bring."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from real_jax.classifier import scoring
from real_jax.classifier import sums as summing
from real_jax.classifier.scoring import DEFAULT_WIDTH, Ridge, Scorer
from real_jax.classifier.sums import Sums
from real_jax.models.buffer import random_buffer

_INPUT = {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}
_NUMBERS_AT_ONCE = 2**22


@dataclasses.dataclass(frozen=True)
class _Learned:
    """All that was learned. Solving waits for the first use, so `partial_fit` costs none."""

    buffer: np.ndarray
    sums: Sums
    ridge: Ridge

    @functools.cached_property
    def scorer(self) -> Scorer:
        return scoring.fit(self.sums, len(self.sums.counts), self.buffer, self.ridge)


class AnalyticClassifier(ClassifierMixin, BaseEstimator):
    """Calibrated ridge regression on ReLU(X · B), with a fixed random B.

    Any sequence of `partial_fit` calls equals one `fit` on all their rows. Each row of X is first
    scaled to a root mean square of 1, so only its direction counts: give it embeddings, or
    standardised features. X may be sparse.

    Args:
        width: The number of columns of B.
        gamma: The ridge penalty. By default it follows the data, as in a stored model.
        random_state: The seed of B, a `RandomState`, or None for another B at each `fit`.

    Attributes:
        classes_: The labels, sorted. They are the columns of the scores and the probabilities.

    Examples:
        >>> classifier = AnalyticClassifier(width=64).fit([[1, 0], [0, 1]], ["east", "north"])
        >>> classifier.partial_fit([[-1, 0]], ["west"]).predict([[-5, 1], [1, 9]]).tolist()
        ['west', 'north']
    """

    def __init__(
        self,
        width: int = DEFAULT_WIDTH,
        gamma: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.width = width
        self.gamma = gamma
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learns these rows, and forgets any earlier ones. A weight of 2 counts a row twice."""
        self._learn(X, y, None, sample_weight, afresh=True)
        _ = self._learned.scorer  # Too small a gamma is refused here, and not by `predict`.
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Adds rows of old or new classes.

        No class needs announcing. If `classes` is given, it must cover `y`, and all of it joins
        `classes_`. A class is never predicted before it has a row.
        """
        self._learn(X, y, classes, sample_weight, afresh=not hasattr(self, "classes_"))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Returns each row's best class."""
        best = self._from_scores(X, lambda scores: scores.argmax(axis=1))
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Returns calibrated probabilities, [n, classes]."""
        return self._from_scores(X, lambda scores: self._learned.scorer.probabilities(scores))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Returns scores [n, classes], or for two classes the second's less the first's, [n]."""
        return self._from_scores(X, lambda s: s[:, 1] - s[:, 0] if s.shape[1] == 2 else s)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _from_scores(self, X: ArrayLike, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        check_is_fitted(self, "classes_")
        features, scorer = validate_data(self, X, reset=False, **_INPUT), self._learned.scorer
        result = None
        for rows, chunk in _dense_chunks(features, max(scorer.weights.shape)):
            part = convert(scorer.scores(chunk))
            if result is None:
                result = np.empty((features.shape[0], *part.shape[1:]), part.dtype)
            result[rows] = part
        return np.asarray(result)

    def _learn(self, X: Any, y: Any, announced: Any, sample_weight: Any, afresh: bool) -> None:
        ridge = self._checked_settings()
        features, names = validate_data(self, X, y, reset=afresh, **_INPUT)
        check_classification_targets(names)
        weights = _checked_weights(sample_weight, names)
        if announced is not None and len(others := np.setdiff1d(names, announced)):
            raise ValueError(f"y has labels that `classes` lacks, such as {others[:5].tolist()}.")
        classes = unique_labels(names if announced is None else announced)
        if afresh:
            if not weights.any():
                raise ValueError("All sample weights are zero, which leaves nothing to learn.")
            buffer, sums = self._draw_buffer(features.shape[1]), Sums.empty(self.width)
            earlier = classes[:0]
        else:
            buffer, sums, earlier = self._learned.buffer, self._learned.sums, self.classes_
            classes = unique_labels(earlier, classes)
        sums = summing.move_columns(sums, classes.searchsorted(earlier), len(classes))
        labels = classes.searchsorted(names)
        parts = (
            (scoring.expand(chunk, buffer, ridge.unit_features), labels[rows], weights[rows])
            for rows, chunk in _dense_chunks(features, sums.width)
        )
        self._learned: _Learned = _Learned(buffer, summing.add(sums, parts), ridge)
        self.classes_: np.ndarray = classes

    def _checked_settings(self) -> Ridge:
        check_scalar(self.width, "width", numbers.Integral, min_val=1)
        if self.gamma is None:
            return Ridge()
        if not (isinstance(self.gamma, numbers.Real) and 0 < self.gamma < np.inf):
            raise ValueError(f"gamma must be a positive, finite number, not {self.gamma!r}.")
        return Ridge(gamma=self.gamma, gamma_share=0.0)

    def _draw_buffer(self, dim: int) -> np.ndarray:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return random_buffer(dim, self.width, int(seed)).astype(float)


def _checked_weights(sample_weight: Any, names: np.ndarray) -> np.ndarray:
    if sample_weight is None or isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(len(names), 1 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    check_consistent_length(names, weights)
    if weights.ndim != 1 or (weights < 0).any():
        raise ValueError("sample_weight must be one number for each row, and none negative.")
    return weights


def _dense_chunks(features: Any, columns: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Rows in float64, so few that they, or as many rows of `columns`, take little memory."""
    count, dim = features.shape
    for rows in gen_batches(count, max(1, _NUMBERS_AT_ONCE // max(dim, columns))):
        chunk = features[rows]
        yield rows, (chunk.toarray() if scipy.sparse.issparse(chunk) else chunk).astype(float)
