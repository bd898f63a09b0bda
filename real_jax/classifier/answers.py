"""What a classifier says about an image."""

import dataclasses
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from real_jax.data.dataset import ClassName
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Guess:
    """One class's score and probability. It unpacks as `label, score`."""

    label: ClassName
    score: float
    probability: float

    def __iter__(self) -> Iterator[Any]:
        return iter((self.label, self.score))


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The answer for one image. It unpacks as `path, label, score, top`.

    Attributes:
        path: The path as it was given, or None for an image in memory.
        label: The best class, or None ("unknown") if its score is below the threshold.
        score: The best class's score, which is about 1 for a photo that was learned.
        probability: The chance that the best class is right, if the image is of a known class.
        top: The best classes, best first, whatever the threshold.
    """

    path: str | None
    label: ClassName | None
    score: float
    probability: float
    top: list[Guess]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.path, self.label, self.score, self.top))


def check_options(top_k: int, threshold: float | None) -> None:
    """Refuses a `top_k` or a `threshold` that makes no sense."""
    if not isinstance(top_k, numbers.Integral) or top_k < 1:
        raise UsageError(f"top-k must be a whole number of at least 1, not {top_k!r:.60}.")
    is_finite = isinstance(threshold, numbers.Real) and math.isfinite(threshold)
    if threshold is not None and not is_finite:
        raise UsageError(f"The threshold must be a finite number, not {threshold!r:.60}.")


def answer(
    photo: object,
    classes: Sequence[ClassName],
    scores: np.ndarray,
    probabilities: np.ndarray,
    top_k: int,
    threshold: float | None,
) -> Prediction:
    """Returns the prediction that one photo's scores and probabilities, [classes], amount to."""
    columns = np.argsort(-scores, kind="stable")[:top_k]
    top = [Guess(classes[c], float(scores[c]), float(probabilities[c])) for c in columns]
    best = top[0]
    label = None if threshold is not None and best.score < threshold else best.label
    return Prediction(
        photo if isinstance(photo, str) else None, label, best.score, best.probability, top
    )
