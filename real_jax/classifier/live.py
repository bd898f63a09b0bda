"""A stored model that stays open, for a service that learns and predicts as requests come."""

import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from real_jax import analytic
from real_jax.classifier import answers, backbones, inputs, scoring, store
from real_jax.classifier import model as models
from real_jax.classifier.answers import Prediction
from real_jax.classifier.embedding import Reader, report_unreadable
from real_jax.classifier.inputs import Photos
from real_jax.classifier.ledger import Example, match_names
from real_jax.classifier.model import Model, Skipped
from real_jax.data.dataset import ClassName
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

_PHOTOS_SCORED_AT_ONCE = 64


@dataclasses.dataclass(frozen=True)
class Change:
    """What a call did to a model.

    Attributes:
        before: The number of photos in each class before it.
        after: The same after it.
        copies: How many photos `learn` skipped, as the model or the call had them already.
        conflicts: A sentence for each photo that `learn` skipped, as it was given two classes.
    """

    before: dict[ClassName, int]
    after: dict[ClassName, int]
    copies: int = 0
    conflicts: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A model at one moment, with what it takes to use it. It never changes."""

    model: Model
    reader: Reader
    version: Hashable  # None for a model that is not stored yet.

    @property
    def classes(self) -> tuple[ClassName, ...]:
        """The class of each column of the scores."""
        return self.model.classes

    @functools.cached_property
    def scorer(self) -> scoring.Scorer:
        """The solved classifier. Solving waits for the first use, so a change costs none."""
        model = self.model
        if not self.classes:
            raise UsageError("The model has no classes left. `real-jax learn` adds some.")
        try:
            return scoring.fit(model.sums, len(self.classes), model.feature_map.buffer, model.ridge)
        except analytic.ConditioningError as error:
            raise UsageError(f"The model cannot be solved: {error}") from error

    def scores(self, examples: Sequence[Example]) -> np.ndarray:
        """Returns the scores, [n, classes]."""
        return self.scorer.scores(models.scaled_features(self.model, examples))


class Classifier:
    """A classifier of photos that lives in a folder, and gains and loses classes at any time.

    An image is a path, a file's bytes, a PIL image, a uint8 array, or what `embed` made of one.
    Threads may share a classifier. Each call sees all changes that any process has finished, and
    each change is on the disk when its call returns. A call that raises changes nothing.

    Args:
        folder: The model's folder. The first `learn` creates it.
        backbone: For a new model, a Hugging Face name (by default `facebook/dinov2-small`), a
            folder of such weights, a run's workdir or another model. An existing model keeps its
            own, and refuses any other.
        detail: For a new model on pretrained weights, "low", "medium" or "high". More detail is
            slower and more accurate.
        trust: The `module:attribute` names of your own backbones that the model may import.

    Raises:
        UsageError: From any method, for a wrong input. Its message names the cause.
    """

    def __init__(
        self,
        folder: store.Folder,
        *,
        backbone: store.Folder | None = None,
        detail: str | None = None,
        trust: Collection[str] = (),
    ) -> None:
        self.folder = store.Location(folder)
        self._backbone, self._detail, self._trust = backbone, detail, trust
        self._latest: Snapshot | None = None
        self._loading = threading.RLock()
        if store.exists(self.folder):
            model = self.snapshot().model
            if backbone or detail:
                backbones.check_same(self.folder, model, backbone, detail, trust)

    @property
    def classes(self) -> dict[ClassName, int]:
        """The number of photos in each class."""
        return self.snapshot().model.counts() if store.exists(self.folder) else {}

    def learn(self, images: Any, labels: Any = None, *, skip_unreadable: bool = False) -> Change:
        """Adds photos of old or new classes.

        A photo that the model holds is not counted again. One that is given a second class is
        skipped, logged and listed in the result; it is refused if there is nothing else to learn.

        Args:
            images: A list of images. Without `labels`, it is what `real_jax.learn` takes.
            labels: A string or an integer for each image, or one for all.
            skip_unreadable: Whether to go on without the images that cannot be read.
        """
        store.check_usable(self.folder)
        if labels is None:
            photos, given = inputs.list_classes(images, self.folder)
        else:
            photos, given = inputs.label_photos(images, labels)
        known = self._stored_or_new()
        if known.model.first_format == 1:
            log.info(
                f"{self.folder} is from release 0.1.0, and sees only the centre of each photo. "
                "A new model sees all of it, and is more accurate."
            )
        names, digests = match_names(given, known.classes), set()

        def is_new(index: int, example: Example) -> bool:
            is_first = example.digest not in digests
            digests.add(example.digest)
            return is_first and names[index] not in known.model.classes_of(example)

        examples = known.reader.read_all(photos, skip_unreadable, is_new)
        skipped = Skipped(0, [])

        def extend(old: Model) -> Model:
            nonlocal skipped
            new, skipped = models.learn(old, [*examples.values()], [names[i] for i in examples])
            if new is old and not skipped.copies:
                reason = "A photo can have one class. Remove or relabel the wrong one:"
                raise models.refusal(reason, skipped.conflicts)
            return new

        change = self.update(extend, known)
        for conflict in skipped.conflicts:
            log.warning(f"Skipped, as a photo can have one class: {conflict}.")
        return dataclasses.replace(change, copies=skipped.copies, conflicts=skipped.conflicts)

    def predict(
        self,
        images: Photos,
        *,
        top_k: int = 1,
        threshold: float | None = None,
        skip_unreadable: bool = False,
    ) -> list[Prediction]:
        """Returns a prediction for each image, and for each photo in any folder among them.

        Args:
            images: A list of images.
            top_k: How many classes `Prediction.top` lists, if the model has as many.
            threshold: The score below which the label is None. By default it is the one that
                `fit_threshold` stored, if any.
            skip_unreadable: Whether to leave out the images that cannot be read.
        """
        photos = inputs.list_photos(images)
        return list(self.predict_each(photos, top_k, threshold, skip_unreadable))

    def predict_each(
        self,
        photos: Sequence[inputs.Photo],
        top_k: int = 1,
        threshold: float | None = None,
        skip_unreadable: bool = False,
    ) -> Iterator[Prediction]:
        """Yields predictions as they come. Unreadable photos are refused after the last one."""
        answers.check_options(top_k, threshold)
        known = self.snapshot()
        scorer, threshold = known.scorer, known.model.threshold if threshold is None else threshold
        unreadable: list[str] = []
        stream = known.reader.stream(photos, unreadable)
        while chunk := dict(itertools.islice(stream, _PHOTOS_SCORED_AT_ONCE)):
            scores = known.scores([*chunk.values()])
            for index, row, odds in zip(chunk, scores, scorer.probabilities(scores), strict=True):
                yield answers.answer(photos[index], known.classes, row, odds, top_k, threshold)
        report_unreadable(unreadable, skip_unreadable)

    def forget(self, images: Photos, *, skip_unreadable: bool = False) -> Change:
        """Makes the model, byte for byte, what it would be had it never seen these photos."""
        known = self.snapshot()
        if not (photos := inputs.list_photos(images)):
            raise UsageError("There are no photos to forget among these.")
        examples = known.reader.read_all(photos, skip_unreadable)
        return self.update(lambda old: models.forget(old, [*examples.values()]), known)

    def relabel(self, images: Photos, labels: Any, *, skip_unreadable: bool = False) -> Change:
        """Moves photos that the model holds to other classes, which may be new ones."""
        known = self.snapshot()
        photos, given = inputs.label_photos(images, labels)
        examples = known.reader.read_all(photos, skip_unreadable)
        names = [given[index] for index in examples]
        return self.update(lambda old: models.relabel(old, [*examples.values()], names), known)

    def rename(self, old: ClassName, new: ClassName) -> Change:
        """Gives a class another name. If that is a class already, the two become one."""
        return self.update(lambda model: models.rename(model, old, new), self.snapshot())

    def retire(self, *classes: ClassName) -> Change:
        """Stops predicting these classes. This is not unlearning: their photos stay in the sums."""
        return self.update(lambda model: models.retire(model, classes), self.snapshot())

    def embed(self, images: Photos) -> list[bytes]:
        """Returns a few kilobytes for each image, which every method accepts in its place."""
        reader = self._stored_or_new().reader
        return [*map(reader.encode, reader.read_all(inputs.list_photos(images), False).values())]

    def snapshot(self) -> Snapshot:
        """Returns the model as it is stored now. It is read again only if it has changed."""
        with self._loading:
            latest, version = self._latest, store.version(self.folder)
            if latest is None or latest.version != version:
                model = store.load(self.folder, self._trust, latest.model if latest else None)
                is_same = latest and latest.model.reading == model.reading
                reader = latest.reader if latest and is_same else Reader(model)
                self._latest = latest = Snapshot(model, reader, version)
            return latest

    def update(self, change: Callable[[Model], Model], known: Snapshot) -> Change:
        """Stores `change` of the latest model, which must have the feature map of `known`."""
        with store.locked(self.folder):
            is_new = known.version is None and not store.exists(self.folder)
            old = known.model if is_new else self.snapshot().model
            if old.reading != known.model.reading:
                raise UsageError(f"{self.folder} was replaced by a model of another backbone.")
            new = change(old)
            if new is not old:
                with self._loading:  # Or a reader would load what is already at hand.
                    store.write(self.folder, new)
                    self._latest = Snapshot(new, known.reader, store.version(self.folder))
        return Change(old.counts(), new.counts())

    def _stored_or_new(self) -> Snapshot:
        with self._loading:
            if store.exists(self.folder) or (self._latest and self._latest.version):
                return self.snapshot()
            if self._latest is None:
                model = backbones.empty_model(self._backbone, self._detail, self._trust)
                self._latest = Snapshot(model, Reader(model), None)
            return self._latest
