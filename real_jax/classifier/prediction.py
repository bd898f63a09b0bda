"""Classifying photos with a stored model."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from real_jax.classifier import class_statistics, inputs, store
from real_jax.classifier.embedding import Embedder, report_unreadable
from real_jax.data.dataset import ClassName
from real_jax.support.errors import UsageError

_ROWS_SCORED_AT_ONCE = 64


class Guess(NamedTuple):
    label: ClassName
    score: float


class Prediction(NamedTuple):
    """The answer for one image.

    Attributes:
        path: As it was given; None for an image in memory.
        label: The best class, or None if its score is below the threshold.
        score: The best class's. It is about 1 for an image like those that were learned.
        top: The best classes, best first, whatever the threshold.
    """

    path: str | None
    label: ClassName | None
    score: float
    top: list[Guess]


class Predictor:
    """Loads and compiles a model once, for many calls. It does not see later changes to it.

    Args:
        model: Its folder.
        top_k: How many classes `Prediction.top` lists, if the model has as many.
        threshold: The score below which the label is None.
    """

    def __init__(
        self, model: store.Folder, *, top_k: int = 1, threshold: float | None = None
    ) -> None:
        if top_k < 1:
            raise UsageError(f"top-k must be at least 1, not {top_k}.")
        if threshold is not None and not math.isfinite(threshold):
            raise UsageError(f"The threshold must be a finite number, not {threshold}.")
        self.solution = store.load_solution(model)
        if not self.solution.ledger.classes:
            raise UsageError(f"{model} has no classes left. `real-jax learn` adds some.")
        self.embedder = Embedder(self.solution.feature_map)
        self._top_k = top_k
        self._threshold = -math.inf if threshold is None else threshold

    def of_files(
        self, photos: inputs.Paths, *, skip_unreadable: bool = False
    ) -> Iterator[Prediction]:
        """In the order given. Unreadable files are refused after the last prediction."""
        if not (paths := inputs.list_photos(photos)):
            raise UsageError("There are no photos in those folders.")
        unreadable: list[str] = []
        examples = self.embedder.of_files(paths, unreadable)
        yield from self.of_features((example.where, example.features) for _, example in examples)
        report_unreadable(unreadable, skip_unreadable)

    def of_images(self, images: Iterable[Image.Image]) -> list[Prediction]:
        return list(self.of_features((None, row) for row in self.embedder.of_images(images)))

    def of_features(self, rows: Iterable[tuple[str | None, np.ndarray]]) -> Iterator[Prediction]:
        """For pairs of a path and its backbone's features."""
        mapping, classes, remaining = (
            self.solution.feature_map,
            self.solution.ledger.classes,
            iter(rows),
        )
        while chunk := list(itertools.islice(remaining, _ROWS_SCORED_AT_ONCE)):
            paths, features = zip(*chunk, strict=True)
            scaled = mapping.scaling(np.stack(features))
            scores = class_statistics.scores(self.solution.weights, mapping.buffer, scaled)
            for path, row in zip(paths, scores, strict=True):
                best = np.argsort(-row, kind="stable")[: self._top_k]
                top = [Guess(classes[column], float(row[column])) for column in best]
                label, score = top[0]
                yield Prediction(path, label if score >= self._threshold else None, score, top)


def predict(
    model: store.Folder,
    photos: inputs.Paths,
    *,
    top_k: int = 1,
    threshold: float | None = None,
    skip_unreadable: bool = False,
) -> list[Prediction]:
    """A `Predictor`'s answers for these photos, and for those in these folders."""
    predictor = Predictor(model, top_k=top_k, threshold=threshold)
    return list(predictor.of_files(photos, skip_unreadable=skip_unreadable))
