"""Which images a model has learned, and as what."""

import dataclasses
import numbers
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from real_jax.classifier.class_statistics import NO_CLASS, places
from real_jax.data.dataset import ClassName, Split, digest
from real_jax.data.loading import fitting
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError

Entry = tuple[int, ClassName | None]  # An image's hash, and its class unless that was retired.

_IMAGES_AT_ONCE = 256


def content_hash(pixels: np.ndarray) -> int:
    """Of what `Preprocessing.fit` returns. Equal hashes therefore mean equal features."""
    return digest(pixels.tobytes())


def content_hashes(split: Split, preprocessing: Preprocessing) -> np.ndarray:
    """uint64 [n]. It decodes every image."""
    rows = np.split(np.arange(len(split)), range(_IMAGES_AT_ONCE, len(split), _IMAGES_AT_ONCE))
    batches = fitting.load_batches(split, rows, preprocessing)
    return np.array([content_hash(pixels) for batch in batches for pixels in batch], np.uint64)


@dataclasses.dataclass(frozen=True)
class Ledger:
    """One entry for each row in a model's statistics, sorted so that it keeps no history.

    Attributes:
        classes: Those that have an entry, sorted as text.
        hashes: uint64 [n].
        labels: int32 [n]; a place in `classes`, or NO_CLASS if the class was retired.
    """

    classes: tuple[ClassName, ...]
    hashes: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "Ledger":
        names = [name for _, name in entries]
        classes = tuple(sorted({name for name in names if name is not None}, key=str))
        hashes = np.array([image for image, _ in entries], np.uint64)
        labels = places(names, classes)
        order = np.lexsort((labels, hashes))
        return cls(classes, hashes[order], labels[order])

    def entries(self) -> list[Entry]:
        return [
            (image, None if label == NO_CLASS else self.classes[label])
            for image, label in zip(self.hashes.tolist(), self.labels.tolist(), strict=True)
        ]

    def counts(self) -> dict[ClassName, int]:
        counts = np.bincount(self.labels[self.labels != NO_CLASS], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def spell(self, names: Iterable[ClassName]) -> list[ClassName]:
        """The names as first given: a folder "7" is the class 7, and accents are composed."""
        known = {str(name): name for name in self.classes}
        return [known.setdefault(str(name), name) for name in map(_checked, names)]


def _checked(name: ClassName) -> ClassName:
    if isinstance(name, str):
        return unicodedata.normalize("NFC", str(name))
    if isinstance(name, numbers.Integral):
        return int(name)
    raise UsageError(f"A class name is a string or an integer, and {name!r} is neither.")
