"""The two file formats of TFDS, read in order or at random without TensorFlow."""

import contextlib
import struct
import threading
from collections.abc import Generator
from typing import IO, Any

from etils import epath

from real_jax.support import files

_TFRECORD_HEADER = struct.Struct("<Q4x")  # A record's length, and that length's checksum.
_TFRECORD_FOOTER = 4
_MOST_OPEN_FILES = 8192


class TFRecords:
    """A record's position is its offset in the file."""

    def scan(self, path: str) -> Generator[tuple[int, bytes], None, None]:
        with epath.Path(path).open("rb") as file:
            position = 0
            while (record := self._next(file)) is not None:
                yield position, record
                position += _TFRECORD_HEADER.size + len(record) + _TFRECORD_FOOTER

    def read(self, path: str, position: int) -> bytes:
        with self._open_for_one_record(path) as file:
            file.seek(position)
            return self._next(file) or b""

    def _open_for_one_record(self, path: str) -> Any:
        if not files.is_remote(path):
            return open(path, "rb")
        import fsspec  # Through epath, each read would fetch megabytes ahead.

        return fsspec.open(path, cache_type="none")

    def _next(self, file: IO[bytes]) -> bytes | None:
        """None at the end of the file, also if it is cut short."""
        if len(header := file.read(_TFRECORD_HEADER.size)) < _TFRECORD_HEADER.size:
            return None
        (length,) = _TFRECORD_HEADER.unpack(header)
        if length >= 2**31:  # No protocol buffer is so long.
            return None
        content = file.read(length + _TFRECORD_FOOTER)
        return content[:length] if len(content) == length + _TFRECORD_FOOTER else None


class ArrayRecords:
    """A record's position is its number in the file. Files stay open, as opening reads an index."""

    def __init__(self) -> None:
        self._readers: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}
        _allow_many_open_files()

    def scan(self, path: str) -> Generator[tuple[int, bytes], None, None]:
        with contextlib.closing(self._open(path, "")) as reader:
            for position in range(reader.num_records()):
                yield position, reader.read()

    def read(self, path: str, position: int) -> bytes:
        with self._locks.setdefault(path, threading.Lock()):
            if path not in self._readers:
                self._readers[path] = self._open(
                    path, "readahead_buffer_size:0", file_reader_buffer_size=32768
                )
        return self._readers[path].read([position])[0]

    def _open(self, path: str, options: str, **buffering: int) -> Any:
        from array_record.python.array_record_module import ArrayRecordReader

        return ArrayRecordReader(path, options, **buffering)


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
