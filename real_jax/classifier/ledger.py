"""Which photos a model has learned, and as what."""

import dataclasses
import numbers
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from real_jax.data.dataset import ClassName
from real_jax.support.errors import UsageError


class Example(NamedTuple):
    """A photo as a model knows it.

    Attributes:
        where: Names the photo in messages.
        digest: The SHA-256 of its size and of all its decoded pixels.
        features: The backbones' outputs before scaling, or None if they were not needed.
        crop_hash: What format 1 knew it by. It is computed only for a model that began in it.
    """

    where: str
    digest: bytes
    features: np.ndarray | None = None
    crop_hash: int | None = None

    @property
    def hash(self) -> int:
        """The part of the digest that a model stores."""
        return int.from_bytes(self.digest[:8], "little")


@dataclasses.dataclass(frozen=True)
class Ledger:
    """One entry for each row in a model's sums, sorted so that it keeps no history.

    Attributes:
        hashes: uint64 [n].
        labels: int32 [n], each a column of the sums. A photo retired in format 1 has none.
        low_bits: uint8 [n, dim / 8], from `grid.low_bits`.
        checksums: uint32 [n], from `grid.checksums`. A photo learned in format 1 has 0.
    """

    hashes: np.ndarray
    labels: np.ndarray
    low_bits: np.ndarray
    checksums: np.ndarray

    @classmethod
    def without_grid(cls, hashes: Iterable[int], labels: Iterable[int], dim: int) -> "Ledger":
        """Returns the entries of rows that were not rounded to a grid, or of no rows."""
        known = np.fromiter(hashes, np.uint64)
        bits = np.zeros((len(known), -(-dim // 8)), np.uint8)
        return cls(known, np.fromiter(labels, np.int32), bits, np.zeros(len(known), np.uint32))

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, entries: np.ndarray) -> "Ledger":
        """Returns the entries that an index array or a mask selects."""
        return Ledger(**{name: array[entries] for name, array in vars(self).items()})

    def join(self, other: "Ledger") -> "Ledger":
        """Returns the entries of both, sorted."""
        both = Ledger(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )
        return both.take(np.lexsort((both.checksums, both.hashes)))

    def find(self, example: Example) -> np.ndarray:
        """Returns the places of this photo's entries. Only a run's model can have several."""
        found = self._places(example.hash)
        if len(found) or example.crop_hash is None:
            return found
        return self._places(example.crop_hash)

    def _places(self, photo_hash: int) -> np.ndarray:
        key = np.uint64(photo_hash)
        return np.arange(self.hashes.searchsorted(key), self.hashes.searchsorted(key, "right"))


def match_names(names: Iterable[object], classes: Iterable[ClassName | None]) -> list[ClassName]:
    """Returns the names as they were first given: a folder "7" is the class 7.

    Composed and decomposed accents are one name.
    """
    known = {_as_text(name): name for name in classes if name is not None}
    return [known.setdefault(_as_text(name), name) for name in map(_checked_name, names)]


def _as_text(name: ClassName) -> str:
    """As a listing of folders writes a name that is not UTF-8."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def _checked_name(name: object) -> ClassName:
    if isinstance(name, str) and name:
        return unicodedata.normalize("NFC", str(name))
    if isinstance(name, numbers.Integral):
        return int(name)
    raise UsageError(f"A class name is some text or an integer, and {name!r:.60} is neither.")
