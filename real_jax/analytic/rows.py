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


def as_targets(y: Any, n: int, num_classes: int) -> Array:
    """Returns int32 labels [n] or targets [n, num_classes]."""
    y = as_real_array("y", y)
    if y.shape == (n, num_classes):
        return y
    is_integer = jnp.issubdtype(y.dtype, jnp.integer) or n == 0
    if y.shape == (n,) and num_classes == 1:
        if is_integer and n > 0:
            raise ValueError(
                "With one output, integers of shape [n] could be targets or labels of class 0. "
                "Pass targets as floats, y.astype(float); for labels, pass np.ones(n)."
            )
        with jax.enable_x64(True):
            return y[:, None]
    if y.shape != (n,) or not is_integer:
        raise ValueError(
            f"y must be integer labels of shape ({n},) or targets of shape ({n}, {num_classes}), "
            f"not {y.dtype} of shape {y.shape}."
        )
    if y.dtype.itemsize <= 4:
        return y.astype(np.int32)
    with jax.enable_x64(True):  # Clipped first, so that a label out of range stays out of range.
        return y.astype(np.int64).clip(-1, num_classes).astype(np.int32)


def as_rows(x: Any, y: Any, weights: Any, dim: int, num_classes: int) -> Rows:
    """Checks shapes and types, which are known even under a trace."""
    x = as_features(x, dim)
    n = len(x)
    weights = np.ones(n, np.float32) if weights is None else as_real_array("weights", weights)
    if weights.shape != (n,):
        raise ValueError(f"weights must have shape ({n},), one for each row, not {weights.shape}.")
    return Rows(x, as_targets(y, n, num_classes), weights)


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
    """Yields chunks of a few fixed lengths, so that batches of any size share compilations."""
    for chunk in chunks(Rows(*map(for_slicing, rows)), max_rows):
        yield Rows(*map(pad, chunk))


def for_slicing(array: Array) -> Array:
    """Returns a NumPy view, whose slices compile nothing, unless the array lies on one GPU."""
    if isinstance(array, jax.Array) and [device.platform for device in array.devices()] == ["gpu"]:
        return array
    return np.asarray(array)


def pad(array: Array) -> Array:
    """Appends rows of zeros, up to a power of two or, if that is less, a multiple of the step."""
    n = len(array)
    length = min(1 << (n - 1).bit_length(), -(-n // _PADDING_STEP) * _PADDING_STEP)
    if length == n:
        return array
    xp = array.__array_namespace__()
    return xp.concatenate([array, xp.zeros((length - n, *array.shape[1:]), array.dtype)])
