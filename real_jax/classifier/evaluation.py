"""Scoring a stored model on labelled photos."""

import dataclasses
from collections import Counter

from real_jax.classifier import inputs, store
from real_jax.classifier.prediction import Predictor
from real_jax.data.dataset import ClassName
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Accuracies are in percent.

    Attributes:
        answers: For each class of photos, how often each label was the answer; None is "unknown".
        strangers: The classes of photos that the model lacks. With a threshold, their right answer
            is "unknown"; without one they are left out.
        seen: How many of the photos the model has learned, which flatters it.
    """

    answers: dict[ClassName, Counter[ClassName | None]]
    strangers: list[ClassName]
    seen: int

    def right_answer(self, name: ClassName) -> ClassName | None:
        return None if name in self.strangers else name

    def right(self, name: ClassName) -> int:
        return self.answers[name][self.right_answer(name)]

    @property
    def images(self) -> int:
        return sum(counts.total() for counts in self.answers.values())

    @property
    def top1(self) -> float:
        return 100 * sum(map(self.right, self.answers)) / self.images

    @property
    def top1_by_class(self) -> dict[ClassName, float]:
        return {name: 100 * self.right(name) / row.total() for name, row in self.answers.items()}


def evaluate(
    model: store.Folder,
    images: inputs.Classes,
    *,
    threshold: float | None = None,
    skip_unreadable: bool = False,
) -> Evaluation:
    """Takes `images` as `learn` does, and `threshold` as `predict` does."""
    predictor = Predictor(model, threshold=threshold)
    ledger = predictor.solution.ledger
    paths, given = zip(*inputs.list_classes(images, model), strict=True)
    names = ledger.spell(given)
    strangers = sorted(set(names) - set(ledger.classes), key=str)
    left_out = set(strangers if threshold is None else ())
    rows = [row for row, name in enumerate(names) if name not in left_out]
    if not rows:
        raise UsageError(f"{model} has none of these classes. `real-jax info` lists those it has.")
    examples = predictor.embedder.all_or_none([paths[row] for row in rows], skip_unreadable)
    predictions = predictor.of_features((e.where, e.features) for e in examples.values())
    answers: dict[ClassName, Counter[ClassName | None]] = {}
    for index, prediction in zip(examples, predictions, strict=True):
        answers.setdefault(names[rows[index]], Counter())[prediction.label] += 1
    learned = set(ledger.hashes.tolist())
    return Evaluation(answers, strangers, sum(e.hash in learned for e in examples.values()))
