"""Decoding a split's images on the host, without augmentation."""

import contextlib
import functools
from collections.abc import Generator, Iterable

import numpy as np

from real_jax.data.dataset import Split
from real_jax.data.loading import jobs
from real_jax.data.loading.filling import filled_batches
from real_jax.models.preprocessing import Preprocessing


def load(split: Split, rows: Iterable[int], preprocessing: Preprocessing) -> np.ndarray:
    """Returns the images of these rows as uint8 [rows, size, size, 3]."""
    (images,) = load_batches(split, [np.fromiter(rows, int)], preprocessing)
    return images


def load_batches(
    split: Split, batches: Iterable[np.ndarray], preprocessing: Preprocessing
) -> Generator[np.ndarray, None, None]:
    """Yields, for each array of rows, their images as uint8 [*rows.shape, size, size, 3]."""
    batches, shape = list(batches), (preprocessing.size, preprocessing.size, 3)
    fit = functools.partial(jobs.fit_images, split, preprocessing)
    num_images = sum(rows.size for rows in batches)
    filled = filled_batches(fit, (rows.ravel() for rows in batches), shape, split, num_images)
    with contextlib.closing(filled):
        for rows, images in zip(batches, filled, strict=True):
            yield images.reshape(*rows.shape, *shape)
