"""A batch of rows: its checks, its targets, and its division into chunks of few shapes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from real_jax.analytic import float64
from real_jax.analytic.symmetric import Array

_PADDING_STEP = 128


class Rows(NamedTuple):
    x: Array  # [n, dim]
    y: Array  # Integer labels [n], or targets [n, num_classes].
    weights: Array  # [n]; a row of weight 0 is padding, and may hold anything.


class Faults(NamedTuple):
    """Which of the things that can be wrong with the values of some rows are."""

    weights: Array
    x: Array
    y: Array


def as_real_array(name: str, value: Any) -> Array:
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    return float64.settle_type(array)


def as_features(x: Any, dim: int) -> Array:
    x = as_real_array("x", x)
    if x.ndim != 2 or x.shape[1] != dim:
        raise ValueError(f"x must have shape [n, {dim}], not {x.shape}. For one row, pass x[None].")
    return x


def as_rows(x: Any, y: Any, weights: Any, dim: int, num_classes: int) -> Rows:
    """Checks shapes and types, which are known even under a trace."""
    x, y = as_features(x, dim), as_real_array("y", y)
    n = len(x)
    are_labels = y.shape == (n,) and (jnp.issubdtype(y.dtype, jnp.integer) or n == 0)
    if not are_labels and y.shape != (n, num_classes):
        raise ValueError(
            f"y must be integer labels of shape ({n},) or targets of shape ({n}, {num_classes}), "
            f"not {y.dtype} of shape {y.shape}."
        )
    weights = np.ones(n, np.float32) if weights is None else as_real_array("weights", weights)
    if weights.shape != (n,):
        raise ValueError(f"weights must have shape ({n},), one for each row, not {weights.shape}.")
    return Rows(x, y, weights)


def find_faults(rows: Rows, num_classes: int) -> Faults:
    x, y, weights = rows
    used = weights != 0
    y_is_valid = (y >= 0) & (y < num_classes) if y.ndim == 1 else jnp.isfinite(y).all(axis=1)
    return Faults(
        weights=~(jnp.isfinite(weights) & (weights >= 0)).all(),
        x=(used & ~jnp.isfinite(x).all(axis=1)).any(),
        y=(used & ~y_is_valid).any(),
    )


def raise_faults(faults: Faults, rows: Rows, num_classes: int) -> None:
    if faults.weights:
        raise ValueError("weights must be finite and not negative. To remove rows, use `subtract`.")
    if faults.x:
        raise ValueError("x holds NaN or infinity. Drop those rows, or give them weight 0.")
    if faults.y and rows.y.ndim == 1:
        raise ValueError(
            f"A label is out of range: labels must lie in [0, {num_classes}). "
            "Use `grow` to add classes, or give padding rows weight 0."
        )
    if faults.y:
        raise ValueError("y holds NaN or infinity. Drop those rows, or give them weight 0.")


def scale_by_root_weights(rows: Rows, num_classes: int, dtype: Any) -> tuple[jax.Array, jax.Array]:
    """X and Y whose plain least squares is the weighted one; padding becomes rows of zeros."""
    x, y, weights = rows
    if y.ndim == 1:
        y = y[:, None] == jnp.arange(num_classes, dtype=jnp.int32)
    used = (weights != 0)[:, None]
    root = jnp.sqrt(jnp.where(used, weights.astype(dtype)[:, None], 1))
    x, y = (root * jnp.where(used, values.astype(dtype), 0) for values in (x, y))
    return x, y


def chunks(rows: Rows, max_rows: int) -> Iterator[Rows]:
    for start in range(0, len(rows.x), max_rows):
        yield Rows(*(array[start : start + max_rows] for array in rows))


def padded_chunks(rows: Rows, max_rows: int) -> Iterator[Rows]:
    """Chunks of a few fixed lengths, cut on the host, where a new shape compiles nothing."""
    for chunk in chunks(Rows(*map(np.asarray, rows)), max_rows):
        yield Rows(*map(pad, chunk))


def pad(array: np.ndarray) -> np.ndarray:
    """Appends rows of zeros, up to a power of two or, if that is less, a multiple of the step."""
    n = len(array)
    length = min(1 << (n - 1).bit_length(), -(-n // _PADDING_STEP) * _PADDING_STEP)
    if length == n:
        return array
    return np.concatenate([array, np.zeros((length - n, *array.shape[1:]), array.dtype)])
