"""Scoring a stored model on labelled photos, and fitting its threshold for "unknown" on them."""

import dataclasses
import functools
import math
import numbers
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from real_jax.classifier import answers, inputs, scoring, store
from real_jax.classifier import model as models
from real_jax.classifier.answers import Prediction
from real_jax.classifier.ledger import Example, match_names
from real_jax.classifier.live import Classifier, Snapshot
from real_jax.data.dataset import ClassName
from real_jax.data.images.listing import some
from real_jax.support.errors import UsageError

_PHOTOS_AT_ONCE = 4096  # Each such chunk of learned photos costs one more factorisation.
_THRESHOLD_DECIMALS = 4


@dataclasses.dataclass(frozen=True)
class Result:
    """How one labelled photo fared.

    Attributes:
        photo: The photo as it was given.
        label: The class that it was given.
        prediction: The model's answer. For a learned photo, that of the model without it.
        label_probability: The probability of `label`, or None if the model lacks that class.
        is_learned: Whether the model holds the photo.
    """

    photo: inputs.Photo
    label: ClassName
    prediction: Prediction
    label_probability: float | None
    is_learned: bool

    @property
    def is_right(self) -> bool:
        """Whether the answer is the label, or "unknown" for a class that the model lacks."""
        return self.prediction.label == (None if self.label_probability is None else self.label)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """A model's results on labelled photos. Accuracies are in percent.

    Attributes:
        results: One for each photo that was scored.
        missing_classes: The classes of photos that the model lacks. With a threshold, their right
            answer is "unknown"; without one they are left out.
        single_photo_classes: Classes whose only learned photo was left out, as the model would
            not know its class without it.
    """

    results: list[Result]
    missing_classes: list[ClassName]
    single_photo_classes: list[ClassName]

    @property
    def images(self) -> int:
        """The number of photos that were scored."""
        return len(self.results)

    @property
    def learned_images(self) -> int:
        """How many of them the model holds, and were therefore scored by leave-one-out."""
        return sum(result.is_learned for result in self.results)

    @property
    def top1(self) -> float:
        """The share of right answers."""
        return 100 * sum(result.is_right for result in self.results) / self.images

    @property
    def top1_by_class(self) -> dict[ClassName, float]:
        """The share of right answers among each class's photos."""
        right = Counter(result.label for result in self.results if result.is_right)
        return {name: 100 * right[name] / row.total() for name, row in self.answers.items()}

    @functools.cached_property
    def answers(self) -> dict[ClassName, Counter[ClassName | None]]:
        """For each class of photos, how often each label was the answer. None is "unknown"."""
        counts: dict[ClassName, Counter[ClassName | None]] = {}
        for result in self.results:
            counts.setdefault(result.label, Counter())[result.prediction.label] += 1
        return counts

    @property
    def confusions(self) -> Counter[tuple[ClassName, ClassName | None]]:
        """How often the photos of each class got each wrong answer."""
        return Counter((r.label, r.prediction.label) for r in self.results if not r.is_right)

    def notes(self) -> list[str]:
        """Returns sentences on which photos were scored, and how."""
        left_out = [name for name in self.missing_classes if name not in self.answers]
        sentences = {
            f"The model has learned {self.learned_images:,} of them. Each of those was scored by "
            "the model without it.": self.learned_images,
            f"Left out, as the model lacks them: {some(left_out, 20)}.": left_out,
            "Left out, as the model would not know its class without it: the only photo of "
            f"{some(self.single_photo_classes, 20)}.": self.single_photo_classes,
        }
        return [sentence for sentence, applies in sentences.items() if applies]

    @property
    def suspects(self) -> list[Result]:
        """The photos that fit another class better than their own, likeliest wrong label first."""
        known = (result for result in self.results if result.label_probability is not None)
        doubted = (result for result in known if result.prediction.top[0].label != result.label)
        return sorted(doubted, key=lambda r: (r.label_probability or 0) / r.prediction.probability)


@dataclasses.dataclass(frozen=True)
class FittedThreshold:
    """A threshold, and the percentages of photos that fall below it.

    Attributes:
        threshold: The score below which the answer is "unknown", or None if it never is.
        known_rejected: Of the photos of the model's classes.
        others_rejected: Of the photos of other classes, or None if none was given.
        learned_images: How many of the photos the model holds.
    """

    threshold: float | None
    known_rejected: float
    others_rejected: float | None
    learned_images: int


def evaluate(
    model: store.Folder,
    images: inputs.Classes,
    *,
    threshold: float | None = None,
    skip_unreadable: bool = False,
    trust: Collection[str] = (),
) -> Evaluation:
    """Scores a model on labelled photos, which may be those that it has learned.

    It takes `images` as `learn` does, and `threshold` as `predict` does.
    """
    answers.check_options(1, threshold)
    classifier = Classifier(model, trust=trust)
    known = classifier.snapshot()
    threshold = known.model.threshold if threshold is None else threshold
    labelled = inputs.list_classes(images, classifier.folder)
    return evaluate_photos(known, *labelled, threshold, skip_unreadable)


def fit_threshold(
    model: store.Folder,
    images: inputs.Classes,
    reject: float = 0.05,
    *,
    skip_unreadable: bool = False,
    trust: Collection[str] = (),
) -> FittedThreshold:
    """Stores the highest threshold at which new photos like these are seldom called "unknown".

    Args:
        model: The model's folder.
        images: Labelled photos, as `learn` takes them. They may be those that the model learned.
            Those of classes that it lacks only show what the threshold catches.
        reject: The share of photos of known classes that may be rejected. 0 removes the threshold.
        skip_unreadable: Whether to go on without the images that cannot be read.
        trust: As `Classifier` takes it.
    """
    if not (isinstance(reject, numbers.Real) and 0 <= reject < 1):
        raise UsageError(f"The share to reject must be like 0.05 or 5%, and not {reject!r:.60}.")
    classifier = Classifier(model, trust=trust)
    known = classifier.snapshot()
    fitted = FittedThreshold(None, 0.0, None, 0)
    if reject:
        labelled = inputs.list_classes(images, classifier.folder)
        fitted = choose_threshold(
            evaluate_photos(known, *labelled, -math.inf, skip_unreadable).results, reject
        )
    classifier.update(lambda old: dataclasses.replace(old, threshold=fitted.threshold), known)
    return fitted


def choose_threshold(results: Sequence[Result], reject: float) -> FittedThreshold:
    """Returns the threshold that rejects this share of new photos like those of `results`."""
    scores = np.array([result.prediction.score for result in results])
    is_known = np.array([result.label_probability is not None for result in results])
    # A new photo is as likely to fall into each of the n + 1 gaps between n scores.
    rank = math.floor(reject * (is_known.sum() + 1) + 1e-9)
    if rank == 0:
        raise UsageError(
            f"Rejecting {100 * reject:g}% takes at least {math.ceil(1 / reject) - 1:,} photos of "
            f"the model's classes, and these are {is_known.sum():,}."
        )
    scale = 10**_THRESHOLD_DECIMALS
    threshold = math.floor(np.sort(scores[is_known])[rank - 1] * scale) / scale
    percent = 100.0 * (scores < threshold)
    others = None if is_known.all() else float(percent[~is_known].mean())
    learned = sum(result.is_learned for result in results)
    return FittedThreshold(threshold, float(percent[is_known].mean()), others, learned)


def evaluate_photos(
    known: Snapshot,
    photos: list[inputs.Photo],
    labels: list[ClassName],
    threshold: float | None,
    skip_unreadable: bool = False,
) -> Evaluation:
    """Returns how a model fares on these photos, each of which has one label."""
    scorer, counts = known.scorer, known.model.counts()
    column_of = {name: column for column, name in enumerate(known.classes)}
    names = match_names(labels, known.classes)
    missing = sorted(set(names) - set(counts), key=str)
    if not counts.keys() & names:
        raise UsageError("The model has none of these classes. `real-jax info` lists those it has.")
    wanted = [i for i, name in enumerate(names) if name in counts or threshold is not None]
    read = known.reader.read_all([photos[index] for index in wanted], skip_unreadable)

    results, single = [], []
    scored = zip(read.items(), _unbiased_scores(known, [*read.values()]), strict=True)
    for (place, example), scores in scored:
        photo, name = photos[wanted[place]], names[wanted[place]]
        if counts.get(name) == known.model.classes_of(example).count(name):
            single.append(name)
            continue
        (probabilities,) = scorer.probabilities(scores[None])
        prediction = answers.answer(photo, known.classes, scores, probabilities, 1, threshold)
        chance = float(probabilities[column_of[name]]) if name in counts else None
        is_learned = len(known.model.ledger.find(example)) > 0
        results.append(Result(photo, name, prediction, chance, is_learned))
    if not results:
        raise UsageError("Each of these photos is its class's only one. Evaluate on other photos.")
    return Evaluation(results, missing, single)


def _unbiased_scores(known: Snapshot, examples: list[Example]) -> Iterator[np.ndarray]:
    """Each photo's scores from a model that has not learned it."""
    model = known.model
    for start in range(0, len(examples), _PHOTOS_AT_ONCE):
        chunk = examples[start : start + _PHOTOS_AT_ONCE]
        scores, found = known.scores(chunk), [model.ledger.find(example) for example in chunk]
        if learned := [index for index, entries in enumerate(found) if len(entries)]:
            memberships = np.zeros((len(learned), len(model.columns) + 1))
            for row, index in zip(memberships, learned, strict=True):
                np.add.at(row, model.ledger.labels[found[index]], 1)
            entries = np.array([found[index][0] for index in learned])
            rows = models.held_rows(model, entries, [chunk[index] for index in learned])
            scores[learned] = scoring.leave_one_out(
                model.sums, len(known.classes), model.ridge, rows, memberships
            )
        yield from scores
