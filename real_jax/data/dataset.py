"""The one interface behind which every source of images stands."""

import dataclasses
import hashlib
from typing import Protocol

import numpy as np

from real_jax.data.images.listing import LeftOut

Record = bytes | np.ndarray  # An image file's content, or uint8 pixels.
ClassName = str | int


class Records(Protocol):
    """Random access to images. Several threads read at once."""

    def __getitem__(self, index: int, /) -> Record: ...

    def describe(self, index: int, /) -> str:
        """Returns where the user can find this image."""


@dataclasses.dataclass(frozen=True)
class Split:
    """Labelled images, which are read only when asked for.

    Attributes:
        records: Where the images are.
        indices: Each image's place in `records`, [n].
        labels: Each image's place in the data set's `class_names`, [n].
        digests: A hash of each image's content, uint64 [n].
        workers: The number of workers that read and decode the images, or -1 for one a core.
    """

    records: Records
    indices: np.ndarray
    labels: np.ndarray
    digests: np.ndarray
    workers: int = -1

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: np.ndarray) -> "Split":
        """Returns the images that an index array or a mask selects."""
        return dataclasses.replace(
            self, indices=self.indices[rows], labels=self.labels[rows], digests=self.digests[rows]
        )

    def read(self, row: int) -> tuple[Record, str]:
        """Returns an image, and where the user can find it."""
        index = int(self.indices[row])
        return self.records[index], self.records.describe(index)

    def fingerprint(self) -> str:
        """Returns a hash of the images, their order and their labels."""
        return hashlib.sha256(
            self.digests.tobytes() + self.labels.astype("<i8").tobytes()
        ).hexdigest()


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Labelled images to learn, and others to score.

    Attributes:
        train: The training split.
        test: The split to score, or None if the data set has no other with labels.
        class_names: The name of each label.
        left_out: The files among the images that were passed over.
    """

    train: Split
    test: Split | None
    class_names: list[ClassName]
    left_out: LeftOut = dataclasses.field(default_factory=LeftOut)


def digest(content: bytes) -> int:
    """Returns a 64-bit hash."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")
