"""From photos to examples, a few at a time, and the embedding files that stand in for photos."""

import collections
import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from real_jax.classifier.inputs import EMBEDDING_SUFFIX, Photo
from real_jax.classifier.ledger import Example
from real_jax.classifier.model import Model, refusal
from real_jax.data import dataset
from real_jax.data.images import photos as decoding
from real_jax.data.loading.workers import in_order
from real_jax.features.embedder import Embedder
from real_jax.support import archive, devices
from real_jax.support.errors import UsageError
from real_jax.support.progress import log, progress

Wanted = Callable[[int, Example], bool]  # Whether the photo at this place needs its features.

_EMBEDDING_FORMAT = 1
_PILLOW = (
    threading.Lock()
)  # An opened image is decoded on first use, which two threads must not do.
_MOST_DECODERS = 8  # Each may hold a few copies of a full-size photo.
_EMBEDDING_START = b'{"__metadata__"'  # After the 8 bytes that give the header's length.


def photo_digests(split: dataset.Split) -> list[bytes]:
    """Returns the digest of each of a run's images. It decodes them all."""

    def digest(row: int) -> bytes:
        return decoding.identity(decoding.load(*split.read(row)))

    return list(in_order(digest, range(len(split)), split.workers))


class Reader:
    """Decodes and embeds photos with a model's feature map. Threads may share it."""

    def __init__(self, model: Model) -> None:
        self._reading = [*model.reading]
        self._is_format_1 = model.first_format == 1
        self._crop = model.feature_map.branches[0].backbone.preprocessing.fit
        self._embedder = Embedder(model.feature_map.branches)

    def stream(
        self, photos: Sequence[Photo], unreadable: list[str], wanted: Wanted = lambda *_: True
    ) -> Iterator[tuple[int, Example]]:
        """Yields each readable photo with its place, in order, and notes why others are not."""
        waiting: collections.deque[tuple[int, Example, bool]] = collections.deque()
        workers = min(devices.usable_cores(), _MOST_DECODERS)

        def to_embed() -> Iterator[Any]:
            opened = in_order(lambda i: self._open(photos[i], i), range(len(photos)), workers)
            with progress("photos", len(photos)) as bar, contextlib.closing(opened):
                for index, outcome in enumerate(opened):
                    bar.update()
                    if isinstance(outcome, UsageError):
                        unreadable.append(str(outcome))
                        continue
                    example, pixels = outcome
                    is_needed = example.features is None and wanted(index, example)
                    waiting.append((index, example, is_needed))
                    if is_needed:
                        yield pixels

        for features in self._embedder.features(to_embed()):
            while not waiting[0][2]:
                yield waiting.popleft()[:2]
            index, example, _ = waiting.popleft()
            yield index, example._replace(features=features)
        yield from (entry[:2] for entry in waiting)

    def read_all(
        self, photos: Sequence[Photo], skip_unreadable: bool, wanted: Wanted = lambda *_: True
    ) -> dict[int, Example]:
        """Returns the examples by place. After a photo that dooms the call, none is embedded."""
        unreadable: list[str] = []

        def is_worth_embedding(index: int, example: Example) -> bool:
            return (skip_unreadable or not unreadable) and wanted(index, example)

        examples = dict(self.stream(photos, unreadable, is_worth_embedding))
        report_unreadable(unreadable, skip_unreadable and bool(examples))
        return examples

    def encode(self, example: Example) -> bytes:
        """Returns the content of the photo's embedding file."""
        arrays = {"features": example.features, "digest": np.frombuffer(example.digest, np.uint8)}
        described = {"reading": self._reading, "crop_hash": example.crop_hash}
        return archive.encode(arrays, {"embedding_format": _EMBEDDING_FORMAT, **described})

    def _open(self, photo: Photo, index: int) -> tuple[Example, Any] | UsageError:
        where = os.fspath(photo) if isinstance(photo, str | os.PathLike) else f"image {index}"
        try:
            if where.endswith(EMBEDDING_SUFFIX):
                return self._decode(Path(where).read_bytes(), where), None
            if isinstance(photo, bytes) and photo.startswith(_EMBEDDING_START, 8):
                return self._decode(photo, where), None
            with _PILLOW if isinstance(photo, Image.Image) else contextlib.nullcontext():
                image = decoding.load(photo, where, as_format_1=self._is_format_1)
        except OSError as error:
            return UsageError(f"{where} cannot be read: {error.strerror}.")
        except UsageError as error:
            return error
        crop_hash = dataset.digest(self._crop(image).tobytes()) if self._is_format_1 else None
        return Example(where, decoding.identity(image), None, crop_hash), self._embedder.prepare(
            image
        )

    def _decode(self, content: bytes, where: str) -> Example:
        arrays, description = archive.decode(content, where)
        if (description or {}).get("embedding_format") != _EMBEDDING_FORMAT:
            raise UsageError(f"{where} is no embedding, or that of a later release.")
        if description["reading"] != self._reading:
            raise UsageError(f"{where} was embedded with another backbone or detail.")
        digest = arrays["digest"].tobytes()
        return Example(where, digest, arrays["features"], description["crop_hash"])


def digest_in(content: bytes, where: object) -> bytes:
    """Returns the digest of the photo that an embedding file stands for."""
    return archive.decode(content, where).arrays.get("digest", np.zeros(0)).tobytes()


def report_unreadable(unreadable: list[str], skip: bool) -> None:
    """Logs why these photos cannot be read if they may be skipped, and raises that otherwise."""
    if unreadable and not skip:
        raise refusal(
            f"{len(unreadable)} image(s) cannot be read. Mend or remove them; "
            "--skip-unreadable goes on with any others.",
            unreadable,
        )
    for reason in unreadable:
        log.warning(f"Skipped: {reason}")
