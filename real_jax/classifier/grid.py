"""Rounding features to a grid, so that a photo's row can be made again, bit for bit, anywhere.

Features become whole numbers of steps. The rows made from those are whole numbers of a smaller
step, and float64 adds and multiplies such numbers without rounding.

Another processor's features differ slightly, so a few would round the other way. The lowest bit
of each number says which way it went, and a checksum proves that all were recovered.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

UNIT_STEP = 2.0**-9  # For features whose root mean square is about 1.
_ROW_STEP = 2.0**-3  # In steps of the features.
_BUFFER_STEP = 2.0**-18
_FLOAT64_INTEGERS = 2.0**53


def step_for(root_mean_square: float) -> float:
    """Returns the step for features of this size. Few differ, so that models can be merged."""
    return UNIT_STEP * 16.0 ** round(math.log(root_mean_square or 1, 16))


def rows(steps: np.ndarray, buffer: np.ndarray, step: float) -> np.ndarray:
    """Returns ReLU(features · buffer) on the grid, for features given in whole steps."""
    products = steps @ np.rint(buffer.astype(float) / _BUFFER_STEP)
    return np.rint(products.clip(0) * (_BUFFER_STEP / _ROW_STEP)) * (_ROW_STEP * step)


def product_step(step: float) -> float:
    """Returns the step of the entries of XᵀX."""
    return (_ROW_STEP * step) ** 2


def is_exact(squares: np.ndarray, step: float) -> bool:
    """Returns whether an XᵀX with this diagonal is too small for any entry to have been rounded."""
    return bool(squares.max() < _FLOAT64_INTEGERS * product_step(step))


def low_bits(steps: np.ndarray, digests: Sequence[bytes]) -> np.ndarray:
    """Returns each number's lowest bit, as uint8 [n, dim / 8], masked by its photo's digest.

    Unmasked, the bits would show which features are zero. A model holds only a quarter of each
    digest, so only someone who has the photo can remove the mask.
    """
    bits = np.packbits(steps % 2 == 1, axis=1)
    return bits ^ _masks(digests, bits.shape[1])


def checksums(steps: np.ndarray, digests: Sequence[bytes]) -> np.ndarray:
    """Returns uint32 [n], never 0."""
    pairs = zip(digests, steps.astype("<i8"), strict=True)
    sums = b"".join(hashlib.sha256(digest + row.tobytes()).digest()[:4] for digest, row in pairs)
    return np.frombuffer(sums, "<u4") | 1


def recover(features: np.ndarray, bits: np.ndarray, digests: Sequence[bytes]) -> np.ndarray:
    """Returns the nearest whole numbers with these `low_bits`, for features given in steps.

    Those are the numbers that were learned, if no feature has moved by half a step since.
    """
    odd = np.unpackbits(bits ^ _masks(digests, bits.shape[1]), axis=1, count=features.shape[1])
    return 2 * np.rint((features - odd) / 2) + odd


def _masks(digests: Sequence[bytes], length: int) -> np.ndarray:
    stream = b"".join(hashlib.shake_128(digest).digest(length) for digest in digests)
    return np.frombuffer(stream, np.uint8).reshape(len(digests), length)
