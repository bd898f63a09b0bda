"""The two file formats of TFDS, read in order or at random without TensorFlow."""

import contextlib
import struct
import threading
from collections.abc import Generator, Iterator
from typing import Any

import google_crc32c
from etils import epath

from real_jax.support import files
from real_jax.support.errors import Damaged

# A TFRecord is its content's length, that length's checksum, the content and its checksum.
_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_HEADER_SIZE = _LENGTH.size + _CHECKSUM.size
_MOST_OPEN_FILES = 8192


def damaged(path: str, how: str) -> Damaged:
    """Returns the error for a shard that is not as it was written."""
    return Damaged(f"{path} is damaged: {how}. Copy or prepare it again.")


class TFRecords:
    """A record's position is its offset in the file. Each read verifies the checksum."""

    def scan(self, path: str) -> Generator[tuple[int, bytes], None, None]:
        """Yields the position and the content of each record."""
        with epath.Path(path).open("rb") as file:
            position = 0
            while header := file.read(_HEADER_SIZE):
                (length,) = _LENGTH.unpack(_verified(header, _LENGTH.size, path, position))
                content = file.read(length + _CHECKSUM.size)
                yield position, _verified(content, length, path, position)
                position += _HEADER_SIZE + len(content)

    def read(self, path: str, position: int, length: int) -> bytes:
        """Returns the content of one record."""
        start, size = position + _HEADER_SIZE, length + _CHECKSUM.size
        if files.is_remote(path):
            import fsspec  # Through epath, each read would fetch megabytes ahead.

            content = fsspec.filesystem("gcs").cat_file(path, start=start, end=start + size)
        else:
            with open(path, "rb") as file:
                file.seek(start)
                content = file.read(size)
        return _verified(content, length, path, position)


def _verified(framed: Any, length: int, path: str, position: int) -> bytes:
    """The first `length` bytes, if their masked CRC-32C follows them."""
    crc = google_crc32c.value(content := framed[:length])
    if framed[length:] != _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32):
        fault = "is cut short" if len(framed) < length + _CHECKSUM.size else "fails its checksum"
        raise damaged(path, f"the record at byte {position:,} {fault}")
    return content


class ArrayRecords:
    """A record's position is its number in the file. Files stay open, as opening reads an index."""

    def __init__(self) -> None:
        self._readers: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}
        _allow_many_open_files()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ArrayRecords, ()  # A worker process opens the files anew.

    def scan(self, path: str) -> Generator[tuple[int, bytes], None, None]:
        """Yields the position and the content of each record."""
        with _reporting_damage(path), contextlib.closing(self._open(path, "")) as reader:
            for position in range(reader.num_records()):
                yield position, reader.read()

    def read(self, path: str, position: int, length: int) -> bytes:
        """Returns the content of one record."""
        with self._locks.setdefault(path, threading.Lock()):
            if path not in self._readers:
                self._readers[path] = self._open(
                    path, "readahead_buffer_size:0", file_reader_buffer_size=32768
                )
        with _reporting_damage(path):
            return self._readers[path].read([position])[0]

    def _open(self, path: str, options: str, **buffering: int) -> Any:
        from array_record.python.array_record_module import ArrayRecordReader

        return ArrayRecordReader(path, options, **buffering)


@contextlib.contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (IndexError, RuntimeError) as error:  # ArrayRecord verifies its own checksums.
        raise damaged(path, str(error)) from error


def _allow_many_open_files() -> None:
    """ImageNet has 1088 shards, and Linux starts a process with a limit of 1024 files."""
    import resource  # Not on Windows, where ArrayRecord is not either.

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _MOST_OPEN_FILES:
        wanted = _MOST_OPEN_FILES if hard < 0 else min(_MOST_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


FORMATS: dict[str, type[TFRecords | ArrayRecords]] = {
    "array_record": ArrayRecords,
    "tfrecord": TFRecords,
}
