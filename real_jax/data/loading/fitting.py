"""Decoding a split's images on the host, without augmentation."""

import contextlib
import itertools
from collections.abc import Generator, Iterable

import numpy as np
from PIL import Image

from real_jax.data.dataset import Split
from real_jax.data.images import decoding
from real_jax.data.loading.workers import IMAGES_A_JOB, in_order
from real_jax.models.preprocessing import Preprocessing
from real_jax.support import files

_PIXELS_A_JOB = 2**18  # Small images go in larger jobs.
_SMALL_RECORD_BYTES = 2**13


def open_image(split: Split, row: int) -> Image.Image:
    return decoding.open_image(*split.read(row))


def load(split: Split, rows: Iterable[int], preprocessing: Preprocessing) -> np.ndarray:
    """uint8 [rows, size, size, 3]."""
    (images,) = load_batches(split, [np.fromiter(rows, int)], preprocessing)
    return images


def load_batches(
    split: Split, batches: Iterable[np.ndarray], preprocessing: Preprocessing
) -> Generator[np.ndarray, None, None]:
    """For each array of row numbers, the images in its shape. Workers stay two batches ahead."""

    def fit(rows: np.ndarray) -> np.ndarray:
        return np.stack([preprocessing.fit(open_image(split, row)) for row in rows])

    batches, size = list(batches), max(IMAGES_A_JOB, _PIXELS_A_JOB // preprocessing.size**2)
    parts = [np.split(rows.ravel(), range(size, rows.size, size)) for rows in batches]
    ahead = 2 * max(map(len, parts), default=0)
    jobs = [*itertools.chain.from_iterable(parts)]
    with contextlib.closing(in_order(fit, jobs, _workers_for(split), ahead)) as fitted:
        for rows, part in zip(batches, parts, strict=True):
            images = np.concatenate([next(fitted) for _ in part])
            yield images.reshape(*rows.shape, *images.shape[1:])


def _workers_for(split: Split) -> int:
    """Decoding a small local image is mostly Python, so more threads only fight over the GIL."""
    if split.workers >= 0 or len(split) == 0:
        return split.workers
    record, where = split.read(0)
    size = len(record) if isinstance(record, bytes) else record.nbytes
    return 1 if size < _SMALL_RECORD_BYTES and not files.is_remote(where) else split.workers
