"""A batch of rows: its checks, its targets, and its division into chunks of few shapes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from real_jax.analytic import float64
from real_jax.analytic.symmetric import Array

_ROWS_A_CHECK = 1024


class Rows(NamedTuple):
    x: Array  # [n, dim]
    y: Array  # Integer labels [n], or targets [n, num_classes].
    weights: Array  # [n]; a row of weight 0 is padding, and may hold anything.
    forgetting: Array = None  # [n]; the factor by which each row discounts those before it.


class Faults(NamedTuple):
    """For each part of some rows, whether it holds an invalid value."""

    weights: Array
    x: Array
    y: Array
    forgetting: Array


def as_real_array(name: str, value: Any) -> Array:
    is_on_host = type(value) is np.ndarray or not isinstance(value, jax.Array)
    array = np.asarray(value) if is_on_host else value
    if array.dtype.kind not in "fiub" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    return array if is_on_host else float64.settle_type(array)


def as_features(x: Any, dim: int) -> Array:
    x = as_real_array("x", x)
    if x.ndim != 2 or x.shape[1] != dim:
        raise ValueError(f"x must have shape [n, {dim}], not {x.shape}. For one row, pass x[None].")
    return x


def as_rows(
    x: Any, y: Any, weights: Any, dim: int, num_classes: int, forgetting: Any = 1.0
) -> Rows:
    """Checks shapes and types, which are known even under a trace."""
    x = as_features(x, dim)
    n = len(x)
    weights = _filled(n, 1.0) if weights is None else as_real_array("weights", weights)
    if weights.shape != (n,):
        raise ValueError(f"weights must have shape ({n},), one for each row, not {weights.shape}.")
    return Rows(x, _as_targets(y, n, num_classes), weights, _as_forgetting(forgetting, n))


def _filled(n: int, value: float) -> np.ndarray:
    return np.array([value], float) if n == 1 else np.full(n, value, float)  # The first is quicker.


def _as_targets(y: Any, n: int, num_classes: int) -> Array:
    """Returns int32 labels [n] or targets [n, num_classes]."""
    y = as_real_array("y", y)
    if y.shape == (n, num_classes):
        return y
    is_integer = y.dtype.kind in "iu" or n == 0
    if y.shape == (n,) and num_classes == 1:
        if is_integer and n > 0:
            raise ValueError(
                "With one output, integers of shape [n] could be targets or labels of class 0. "
                "Pass targets as floats, y.astype(float); for labels, pass np.ones(n)."
            )
        return y.reshape(n, 1)
    if y.shape != (n,) or not is_integer:
        raise ValueError(
            f"y must be integer labels of shape ({n},) or targets of shape ({n}, {num_classes}), "
            f"not {y.dtype} of shape {y.shape}."
        )
    if y.dtype.itemsize <= 4:
        return y.astype(np.int32)
    with jax.enable_x64(True):  # Clipped first, so that a label out of range stays out of range.
        return y.astype(np.int64).clip(-1, num_classes).astype(np.int32)


def _as_forgetting(forgetting: Any, n: int) -> Array:
    if isinstance(forgetting, int | float):
        if not 0 < forgetting <= 1:
            raise ValueError(f"forgetting must lie in (0, 1], not {forgetting}.")
        return None if forgetting == 1 else _filled(n, forgetting)
    forgetting = as_real_array("forgetting", forgetting)
    if forgetting.shape not in ((), (n,)):
        raise ValueError(
            f"forgetting must be a number or have shape ({n},), not {forgetting.shape}."
        )
    with jax.enable_x64(True):
        return (jnp if float64.is_traced(forgetting) else np).broadcast_to(forgetting, n)


def find_faults(rows: Rows, num_classes: int) -> Faults:
    x, y, weights, forgetting = rows
    used = weights != 0
    y_is_valid = (y >= 0) & (y < num_classes) if y.ndim == 1 else jnp.isfinite(y).all(axis=1)
    forgetting_is_valid = (
        jnp.bool(True) if forgetting is None else (forgetting > 0) & (forgetting <= 1)
    )
    return Faults(
        weights=~(jnp.isfinite(weights) & (weights >= 0)).all(),
        x=(used & ~jnp.isfinite(x).all(axis=1)).any(),
        y=(used & ~y_is_valid).any(),
        forgetting=(used & ~forgetting_is_valid).any(),
    )


def check_values(rows: Rows, num_classes: int) -> None:
    with jax.enable_x64(True):
        for chunk in padded_chunks(rows, _ROWS_A_CHECK):
            faults = _find_faults(float64.to_device(chunk), num_classes)
            raise_faults(faults, rows, num_classes)


_find_faults = jax.jit(find_faults, static_argnums=1)


def raise_faults(faults: Faults, rows: Rows, num_classes: int) -> None:
    if faults.weights:
        raise ValueError(
            "weights must be finite and not negative. To remove rows, use `downdate` or `subtract`."
        )
    if faults.x:
        raise ValueError("x holds NaN or infinity. Drop those rows, or give them weight 0.")
    if faults.y and rows.y.ndim == 1:
        raise ValueError(
            f"A label is out of range: labels must lie in [0, {num_classes}). "
            "Use `grow` to add classes, or give padding rows weight 0."
        )
    if faults.y:
        raise ValueError("y holds NaN or infinity. Drop those rows, or give them weight 0.")
    if faults.forgetting:
        raise ValueError("forgetting must lie in (0, 1].")


def valid_or_nan(rows: Rows, num_classes: int) -> Rows:
    """Returns float64 rows with dense targets and zeros for padding; NaN if any is invalid."""
    faults = find_faults(rows, num_classes)  # A fault in X spreads by itself, so it needs no pass.
    faulty = float64.refuse_tpu(faults.weights | faults.y | faults.forgetting)
    x, y = _without_padding(rows, num_classes, jnp.float64)
    weights = jnp.where(faulty, jnp.nan, rows.weights.astype(jnp.float64))
    forgetting = None if rows.forgetting is None else rows.forgetting.astype(jnp.float64)
    return Rows(x, y, weights, forgetting)


def scale_by_root_weights(rows: Rows, num_classes: int, dtype: Any) -> tuple[jax.Array, jax.Array]:
    """Returns X and Y whose plain least squares is the weighted one, with zeros for padding."""
    root = jnp.sqrt(jnp.where(rows.weights != 0, rows.weights.astype(dtype), 1))[:, None]
    x, y = _without_padding(rows, num_classes, dtype)
    return root * x, root * y


def _without_padding(rows: Rows, num_classes: int, dtype: Any) -> tuple[jax.Array, jax.Array]:
    y = rows.y if rows.y.ndim == 2 else rows.y[:, None] == jnp.arange(num_classes, dtype=jnp.int32)
    used = (rows.weights != 0)[:, None]
    return jnp.where(used, rows.x.astype(dtype), 0), jnp.where(used, y.astype(dtype), 0)


def weighted_squares(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Returns the weighted squares of X, summed for each row and for each column, on the host."""
    weights = np.asarray(rows.weights, float)[:, None]
    with np.errstate(over="ignore"):
        squares = weights * np.where(weights != 0, np.asarray(rows.x, float), 0) ** 2
        return squares.sum(axis=1), squares.sum(axis=0)


def chunks(rows: Any, max_rows: int) -> Iterator[Any]:
    """Cuts an array, or each array of a pytree, into runs of rows."""
    arrays, structure = jax.tree.flatten(rows)
    for start in range(0, len(arrays[0]), max_rows):
        yield jax.tree.unflatten(structure, [array[start : start + max_rows] for array in arrays])


def padded_chunks(rows: Any, max_rows: int) -> Iterator[Any]:
    """Yields chunks of a few fixed lengths, so that batches of any size share compilations."""
    for chunk in chunks(jax.tree.map(_for_slicing, rows), max_rows):
        yield jax.tree.map(lambda array: pad(array, _padded_length(len(array))), chunk)


def _for_slicing(array: Array) -> Array:
    """Returns a NumPy view, whose slices compile nothing, unless the array lies on one GPU."""
    if isinstance(array, jax.Array) and [device.platform for device in array.devices()] == ["gpu"]:
        return array
    return np.asarray(array)


def _padded_length(n: int) -> int:
    """The next power of two or, if that is less, the next multiple of 8 or, above 64, of 128."""
    step = 8 if n <= 64 else 128
    return min(1 << (n - 1).bit_length(), -(-n // step) * step)


def pad(array: Array, length: int) -> Array:
    """Appends rows of zeros."""
    if length == len(array):
        return array
    xp = jnp if isinstance(array, jax.Array) else np
    return xp.concatenate([array, xp.zeros((length - len(array), *array.shape[1:]), array.dtype)])
