"""Decoding a split's images on the host, without augmentation."""

from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from real_jax.data import photos
from real_jax.data.dataset import Split
from real_jax.preprocessing import Preprocessing


def open_image(split: Split, row: int) -> Image.Image:
    index = int(split.indices[row])
    record = split.records[index]
    if isinstance(record, bytes):
        return photos.decode(record, split.records.describe(index))
    return Image.fromarray(record).convert("RGB")


def load(split: Split, rows: Iterable[int], preprocessing: Preprocessing) -> np.ndarray:
    """uint8 [rows, size, size, 3]."""
    return np.stack([preprocessing.fit(open_image(split, row)) for row in rows])


def load_batches(
    split: Split, batches: Iterable[np.ndarray], preprocessing: Preprocessing
) -> Iterator[np.ndarray]:
    """For each array of row numbers, the images in its shape."""
    for rows in batches:
        images = load(split, rows.ravel(), preprocessing)
        yield images.reshape(*rows.shape, *images.shape[1:])
