"""Data sets that are already in memory."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from real_jax.data.dataset import ClassName, Dataset, Split, digest
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class _Pixels:
    images: np.ndarray

    def __getitem__(self, index: int) -> np.ndarray:
        return self.images[index]

    def describe(self, index: int) -> str:
        return f"image {index}"


def from_arrays(
    train_images: ArrayLike,
    train_labels: ArrayLike,
    test_images: ArrayLike | None = None,
    test_labels: ArrayLike | None = None,
) -> Dataset:
    """Returns a data set of images that are in memory, which `run` takes as `dataset`.

    Images are uint8, of shape [n, height, width] or [n, height, width, 1 or 3]. Labels are numbers
    or names. Without test images, a run needs `data.holdout`.

    >>> from_arrays(np.zeros((3, 8, 8), np.uint8), ["bee", "ant", "bee"]).class_names
    ['ant', 'bee']
    """
    names = np.unique(np.asarray(train_labels)).tolist()
    test = None if test_images is None else _split(test_images, test_labels, names)
    return Dataset(_split(train_images, train_labels, names), test, names)


def digits() -> Dataset:
    """Returns scikit-learn's 8×8 digits (UCI; Alpaydin and Kaynak), with every fifth to test."""
    from sklearn.datasets import load_digits  # Slow to import.

    bunch = load_digits()
    images, labels = np.round(bunch.images * (255 / 16)).astype(np.uint8), bunch.target
    test = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        test[np.flatnonzero(labels == label)[::5]] = True
    return from_arrays(images[~test], labels[~test], images[test], labels[test])


def _split(images: ArrayLike, labels: ArrayLike | None, names: list[ClassName]) -> Split:
    images, labels = np.asarray(images), np.asarray(labels)
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)):
        raise UsageError(
            "Images must be uint8 of shape [n, height, width] or [n, height, width, 1 or 3], "
            f"not {images.dtype} of shape {images.shape}."
        )
    if labels.shape != images.shape[:1]:
        raise UsageError(f"{len(images)} images need as many labels, not shape {labels.shape}.")
    if unknown := set(labels.tolist()) - set(names):
        raise UsageError(f"The test labels {sorted(unknown)} have no training images.")
    digests = np.array([digest(image.tobytes()) for image in images], np.uint64)
    pixels = _Pixels(images[..., 0] if images.shape[3:] == (1,) else images)
    return Split(pixels, np.arange(len(images)), np.searchsorted(names, labels), digests)
