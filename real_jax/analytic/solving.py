"""From sums to weights: solving statistics, and folding them into a state."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.analytic import conditioning, float64, forms, symmetric
from real_jax.analytic.conditioning import NUM_PROBES
from real_jax.analytic.forms import State, Statistics
from real_jax.analytic.statistics import total_rounding
from real_jax.analytic.symmetric import Array, Tiles


def solve(statistics: Statistics, gamma: ArrayLike) -> np.ndarray:
    """Returns W = (XᵀX + gamma I)⁻¹ XᵀY, float64 [dim, num_classes], solved on the host.

    `gamma` is a positive number, or one for each feature.

    Raises:
        ConditioningError: If gamma is too small beside the rounding in the statistics.
    """
    import scipy.linalg  # Slow to import, and `update` does not need it.

    forms.check_statistics(statistics)
    gamma = forms.checked_gamma(gamma, statistics.dim)
    rounding = total_rounding(statistics)
    matrix = statistics.gram
    matrix[np.diag_indices(statistics.dim)] += gamma
    try:
        # The transpose is in Fortran order, so LAPACK factors it in place.
        factor = scipy.linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        raise _refusal(statistics, gamma) from None
    sides = np.hstack([statistics.cross, conditioning.probes(rounding)])
    weights, probes = np.hsplit(
        scipy.linalg.cho_solve(factor, sides, check_finite=False), [-NUM_PROBES]
    )
    if not conditioning.estimated_error(rounding, weights, probes) <= _tolerance(statistics):
        raise _refusal(statistics, gamma)
    return np.ascontiguousarray(weights)


def to_state(statistics: Statistics, gamma: ArrayLike) -> State:
    """Returns the state that `update` would reach from `init(..., gamma)` on the same rows."""
    forms.check_statistics(statistics)
    gamma = forms.checked_gamma(gamma, statistics.dim)
    gram = jax.device_get(statistics.gram_tiles)
    with jax.enable_x64(True):
        cross, rounding = float64.to_device((statistics.cross, total_rounding(statistics)))
        memory, weights, error = _invert_and_solve(
            float64.to_device(symmetric.add_to_diagonal(gram, gamma)),
            cross,
            rounding,
        )
        if not error <= _tolerance(statistics):
            raise _refusal(statistics, gamma)
    return State(memory, weights, gamma, np.ones(()), None)


def fold(state: State, statistics: Statistics) -> State:
    """Adds the rows behind `statistics` to a state, in 2 dim³ operations whatever their number."""
    forms.check_state(state)
    forms.check_same_shape(state, statistics)
    if float64.is_traced(state):
        raise ValueError("`fold` cannot be traced. Call it outside jit, or use `update`.")
    if state.means is not None:
        raise ValueError("Statistics hold no means, which an intercept needs. Use `update`.")
    forms.check_finite_weights(state)
    with jax.enable_x64(True):
        sums = *jax.device_get(statistics.large_sums()), total_rounding(statistics)
        folded, error = fold_sums(*float64.to_device((state, *sums)))
        if not error <= _tolerance(statistics):
            raise _refusal(statistics, state.gamma)
    return folded


def fold_sums(
    state: State, gram: Tiles, cross: jax.Array, rounding: jax.Array
) -> tuple[State, jax.Array]:
    """Adds XᵀX and XᵀY to those that the state implies; also estimates W's relative error."""
    known_gram, known_cross = symmetric.invert(state.memory_tiles, state.weights)
    known_rounding = conditioning.rounding_of_sums(symmetric.diagonal(known_gram), np.float64)
    total = jax.tree.map(jnp.add, known_gram, gram)
    del known_gram  # Frees a copy of the matrix.
    memory, weights, error = _invert_and_solve(
        total, known_cross + cross, rounding + known_rounding
    )
    return state._replace(memory_tiles=memory, weights=weights), error


def _invert_and_solve(
    matrix: Tiles, cross: jax.Array, rounding: Array
) -> tuple[Tiles, jax.Array, jax.Array]:
    sides = jnp.hstack([cross, conditioning.probes(rounding)])
    memory, solved = symmetric.invert(matrix, sides)
    weights, probes = solved[:, :-NUM_PROBES], solved[:, -NUM_PROBES:]
    return memory, weights, conditioning.estimated_error(rounding, weights, probes)


def _tolerance(statistics: Statistics) -> float:
    if not statistics.has_float32_products:
        return conditioning.FLOAT64_TOLERANCE
    if statistics.total_weight >= conditioning.MANY_ROWS_A_COLUMN * statistics.dim:
        return conditioning.FLOAT32_TOLERANCE_WITH_MANY_ROWS
    return conditioning.FLOAT32_TOLERANCE


def _refusal(statistics: Statistics, gamma: Array) -> conditioning.ConditioningError:
    enough = conditioning.gamma_for_sums(total_rounding(statistics), _tolerance(statistics))
    return conditioning.too_small(gamma, enough, float32_products=statistics.has_float32_products)
