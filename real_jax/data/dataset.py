"""The one interface behind which every source of images stands."""

import dataclasses
import hashlib
from typing import Protocol

import numpy as np

Record = bytes | np.ndarray  # An image file's content, or uint8 pixels.
ClassName = str | int


class Records(Protocol):
    """Random access to images. Several threads read at once."""

    def __getitem__(self, index: int, /) -> Record: ...

    def describe(self, index: int, /) -> str:
        """Where the user can find this image."""


@dataclasses.dataclass(frozen=True)
class Split:
    """Labelled images, which are read only when asked for.

    Attributes:
        records: Where the images are.
        indices: Each image's place in `records`, [n].
        labels: Each image's place in the data set's `class_names`, [n].
        digests: uint64 [n]; it changes when the image does.
        workers: The threads that read and decode the images; -1 is one a core.
    """

    records: Records
    indices: np.ndarray
    labels: np.ndarray
    digests: np.ndarray
    workers: int = -1

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: np.ndarray) -> "Split":
        """The images that an index array or a mask selects."""
        return dataclasses.replace(
            self, indices=self.indices[rows], labels=self.labels[rows], digests=self.digests[rows]
        )

    def read(self, row: int) -> tuple[Record, str]:
        """An image, and where the user can find it."""
        index = int(self.indices[row])
        return self.records[index], self.records.describe(index)

    def fingerprint(self) -> str:
        """Identifies the images, their order and their labels."""
        return hashlib.sha256(
            self.digests.tobytes() + self.labels.astype("<i8").tobytes()
        ).hexdigest()


@dataclasses.dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split | None
    class_names: list[ClassName]


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")
