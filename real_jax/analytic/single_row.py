"""One row outside jit, as in a live loop. NumPy adds it in less time than XLA needs to start."""

import math
from typing import Any

import jax
import numpy as np

from real_jax.analytic import conditioning, woodbury
from real_jax.analytic.forms import Means, State
from real_jax.analytic.rows import Rows

_WIDEST = 256  # Above it, copying R costs more than XLA's start.


def add(state: State, rows: Rows) -> State | None:
    """Returns the state with the row added, or None to leave it to `woodbury.add`.

    That takes several rows, tracers, wide states, padding, refusals and renewals of the penalty.
    """
    n, dim = rows.x.shape
    if n != 1 or dim > _WIDEST or len(state.memory_tiles) != 1 or jax.default_backend() != "cpu":
        return None
    try:
        memory, weights = np.asarray(state.memory_tiles[0][0]), np.asarray(state.weights)
        x, y = np.asarray(rows.x, float), np.asarray(rows.y, float)
        weight = np.asarray(rows.weights).item()
        factor = 1.0 if rows.forgetting is None else np.asarray(rows.forgetting).item()
    except jax.errors.TracerArrayConversionError:
        return None
    if not (0 < weight < math.inf and 0 < factor <= 1):
        return None
    if y.ndim == 1:
        y = y[:, None] == np.arange(state.num_classes)
        if not y.any():
            return None

    means = state.means
    if means is not None:
        before, mean_x, mean_y = map(np.asarray, means)
        total, x, y = factor * before + weight, x - mean_x, y - mean_y
        means = Means(total, mean_x + weight / total * x[0], mean_y + weight / total * y[0])
        weight *= factor * before / total
    weight /= factor
    if not weight * np.vdot(x * x, memory.diagonal()) <= conditioning.MAX_AMPLIFICATION:
        return None

    both = np.concatenate([memory, weights], axis=1)  # One rank-one step changes R and W together.
    step = x.dot(both)
    gain, error = step[:, :dim], step[:, dim:]
    error -= y
    leverage = weight * np.vdot(gain, x)
    if not (leverage >= 0 and math.isfinite(np.vdot(error, error))):
        return None
    step *= math.sqrt(weight / (1 + leverage))
    both -= gain.T.dot(step)

    penalty_left = None
    if factor != 1:
        both[:, :dim] *= 1 / factor
        if not (np.asarray(state.gamma) * both.diagonal()).max() <= woodbury.MAX_GROWTH:
            return None
        penalty_left = factor * np.asarray(state.penalty_left)
    with jax.enable_x64(True):
        memory, weights, penalty_left, means = _to_device(both, penalty_left, means)
    if penalty_left is None:
        penalty_left = state.penalty_left
    return State._make((((memory,),), weights, state.gamma, penalty_left, means))


@jax.jit
def _to_device(both: jax.Array, *others: Any) -> tuple[Any, ...]:
    """Splits R from W. A jitted call is several times as quick as `jax.device_put`."""
    return both[:, : len(both)], both[:, len(both) :], *others
