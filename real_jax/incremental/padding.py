"""Arrays of few shapes, so that phases of any size compile few programs."""

from collections.abc import Callable

import numpy as np
from jax.typing import ArrayLike

_SHORTEST, _STEP = 16, 128
_ROWS_AT_ONCE = 2048


def padded_length(length: int) -> int:
    """Returns the next power of two or, if that is less, the next multiple of 128.

    >>> [padded_length(n) for n in (5, 100, 300)]
    [16, 128, 384]
    """
    return max(_SHORTEST, min(1 << (length - 1).bit_length(), -(-length // _STEP) * _STEP))


def pad(array: np.ndarray, length: int | None = None, axis: int = 0) -> np.ndarray:
    """Returns a copy with zeros appended along an axis, up to `length` or the padded length."""
    shape = list(array.shape)
    shape[axis] = (padded_length(shape[axis]) if length is None else length) - shape[axis]
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis)


def map_rows(function: Callable[[np.ndarray], ArrayLike], rows: np.ndarray) -> np.ndarray:
    """Applies a function that treats each row alone, to padded chunks of the rows."""
    results = []
    for chunk in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        # With repeated rows, since a function may divide by a row's length.
        padded = np.resize(chunk, (padded_length(len(chunk)), rows.shape[1]))
        results.append(np.asarray(function(padded))[: len(chunk)])
    return np.concatenate(results)
