"""The one sampler of crop boxes, for images on the device and on the host."""

import dataclasses

import numpy as np

_ATTEMPTS = 10
_ASPECT_RATIOS = (3 / 4, 4 / 3)


@dataclasses.dataclass(frozen=True)
class Crops:
    """How the views of a training image are cut.

    Attributes:
        views: The number of views of each image.
        min_area: Below 1, a random resized crop that keeps at least this share of the image.
        shift: Otherwise the centre square, moved by up to this share of its side, over black.
        max_area: The largest share that a random resized crop keeps.
        size: The side of each view, in pixels; 0 is the network's own.
    """

    views: int = 1
    min_area: float = 1.0
    shift: float = 0.0
    max_area: float = 1.0
    size: int = 0


def sample_boxes(rng: np.random.Generator, sizes: np.ndarray, crops: Crops) -> np.ndarray:
    """For images of `sizes` [n, 2] as (height, width): [n, views, 4] as (top, left, *size)."""
    sizes = np.repeat(sizes, crops.views, axis=0)
    square = sizes.min(axis=1, keepdims=True).repeat(2, axis=1)
    if crops.min_area < 1:
        extents = _resized_extents(rng, sizes, crops)
        corners = rng.integers(sizes - extents + 1)
    else:
        extents, reach = square, np.round(square * crops.shift).astype(int)
        corners = (sizes - square) // 2 + rng.integers(-reach, reach + 1)
    return np.hstack([corners, extents]).astype(np.int32).reshape(-1, crops.views, 4)


def _resized_extents(rng: np.random.Generator, sizes: np.ndarray, crops: Crops) -> np.ndarray:
    """The first of several draws that fits; failing that, the largest box of an allowed shape."""
    shape = (len(sizes), _ATTEMPTS)
    area = sizes.prod(axis=1, keepdims=True) * rng.uniform(crops.min_area, crops.max_area, shape)
    low, high = np.log(_ASPECT_RATIOS)
    ratio = np.exp(rng.uniform(low, high, shape))
    drawn = np.sqrt(np.stack([area / ratio, area * ratio], axis=-1))
    largest = np.minimum(sizes, sizes[:, ::-1] * _ASPECT_RATIOS[1])
    extents = np.concatenate([drawn, largest[:, None]], axis=1).round().astype(int).clip(1)
    fits = (extents <= sizes[:, None]).all(axis=-1)
    return extents[np.arange(len(sizes)), fits.argmax(axis=1)]
