"""Random access to stored images. Worker processes import this, so it imports no JAX."""

import dataclasses
import io
import os
from collections.abc import Iterator

import numpy as np
from etils import epath

from real_jax.data.sources import shards
from real_jax.support import files
from real_jax.support.errors import UsageError

_FILES_A_PIECE = 16
_LEAST_SHARE_TO_SCAN = 1 / 8  # Below it, a request for each image is cheaper than the whole shard.


class Files:
    """One image a file."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = np.array([*map(os.fsencode, paths)])  # An array, which workers can share.

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> bytes:
        return read_file(self.describe(index))

    def describe(self, index: int) -> str:
        return os.fsdecode(self._paths[index])

    def pieces(self, indices: np.ndarray) -> list[np.ndarray]:
        """Divides sorted indices into those that are best read together."""
        return np.split(indices, range(_FILES_A_PIECE, len(indices), _FILES_A_PIECE))

    def read_piece(self, indices: np.ndarray) -> Iterator[bytes]:
        """Yields the images of one of the `pieces`."""
        return map(self.__getitem__, indices)


@dataclasses.dataclass(frozen=True)
class Shards:
    """Many images a file, each inside a record.

    Attributes:
        format: Reads the records.
        paths: The files.
        starts: The index of each file's first image, and then the number of all images.
        places: For each image, its record's position and length, and where in the record the
            image starts and stops; [n, 4].
    """

    format: shards.TFRecords | shards.ArrayRecords
    paths: list[str]
    starts: np.ndarray
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> bytes:
        position, length, start, stop = self.places[index].tolist()
        return self.format.read(self.paths[self._shard(index)], position, length)[start:stop]

    def describe(self, index: int) -> str:
        shard = self._shard(index)
        return f"Record {index - self.starts[shard]} of {self.paths[shard]}"

    def pieces(self, indices: np.ndarray) -> list[np.ndarray]:
        """Divides sorted indices by their shards."""
        return [part for part in np.split(indices, indices.searchsorted(self.starts)) if len(part)]

    def read_piece(self, indices: np.ndarray) -> Iterator[bytes]:
        """Yields the images of one of the `pieces`, in one pass over the shard if that pays."""
        shard, wanted = self._shard(indices[0]), set(indices.tolist())
        first, stop = self.starts[shard : shard + 2]
        if len(indices) < _LEAST_SHARE_TO_SCAN * (stop - first):
            yield from map(self.__getitem__, indices)
            return
        for index, (_, record) in enumerate(self.format.scan(self.paths[shard]), first):
            if index in wanted:
                yield record[slice(*self.places[index, 2:].tolist())]

    def _shard(self, index: int) -> int:
        return int(self.starts.searchsorted(index, "right")) - 1


class InBucket:
    """Images in a bucket, of which some may have a copy in one local file.

    Attributes:
        remote: The images in the bucket.
        copies: The local file, once there is one.
        spans: The offset and length of each image's copy, [n, 2]. A length of 0 means no copy.
    """

    def __init__(self, remote: Files | Shards) -> None:
        self.remote = remote
        self.copies: io.FileIO | None = None
        self.spans = np.zeros((len(remote), 2), np.int64)

    def __getitem__(self, index: int) -> bytes:
        offset, length = self.spans[index].tolist()
        if self.copies and length:
            return os.pread(self.copies.fileno(), length, offset)
        return self.remote[index]

    def describe(self, index: int) -> str:
        return self.remote.describe(index)


def located(records: Files | Shards, folder: epath.PathLike) -> Files | Shards | InBucket:
    """Returns the records of a folder, ready for local copies if the folder is in a bucket."""
    return InBucket(records) if files.is_remote(folder) else records


def read_file(path: str) -> bytes:
    """Returns the content of a local file or of one in a bucket."""
    try:
        if files.is_remote(path):
            return epath.Path(path).read_bytes()
        with open(path, "rb") as file:  # epath costs more than reading a small file.
            return file.read()
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: str, error: OSError) -> UsageError:
    """Returns the error to raise for a file of images that cannot be read."""
    return UsageError(f"Cannot read {path}: {error.strerror or type(error).__name__}.")
