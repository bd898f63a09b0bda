"""What a state says about rows: scores, variances and leave-one-out scores."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.analytic import conditioning, float64, forms, symmetric
from real_jax.analytic import rows as batches
from real_jax.analytic.forms import State
from real_jax.analytic.rows import Rows
from real_jax.analytic.symmetric import Array, matmul

_ROWS_AT_ONCE = 1024


def predict(state: State, x: ArrayLike) -> jax.Array:
    """Returns the scores X W plus the intercept, [n, num_classes].

    They are computed in float64 and returned in JAX's default float type. They can be
    differentiated with respect to `x` whatever the x64 flag.

    Example:
        >>> from real_jax import analytic
        >>> analytic.predict(analytic.init(2, 1, prior=[1.0, 2.0]), [[3, 4]]).tolist()
        [[11.0]]
    """
    state = forms.on_device(state)
    x = batches.as_features(x, state.dim)
    if float64.is_traced(x) and not jax.enable_x64.value and jnp.issubdtype(x.dtype, jnp.floating):
        scores = _evaluate(_scores, state, jax.lax.stop_gradient(x))
        with jax.enable_x64(True):
            weights = float64.prepare_tracers(state.weights).astype(jnp.float32)
        return _linear_in_features(scores, x, weights)
    scores = _evaluate(_scores, state, x)
    _check_features(scores, state)
    return scores


def variance(state: State, x: ArrayLike) -> jax.Array:
    """Returns xᵀ R x for each row, [n], in JAX's default float type.

    Times the variance of the noise in the targets, this is the variance of the row's score. With
    an intercept, it includes the intercept's share, which is infinite before the first row.

    Example:
        >>> from real_jax import analytic
        >>> analytic.variance(analytic.init(2, 1, gamma=4.0), [[2, 0], [2, 2]]).tolist()
        [1.0, 2.0]
    """
    state = forms.on_device(state)
    variances = _evaluate(_variances, state, batches.as_features(x, state.dim))
    _check_features(variances, state)
    return variances


def leave_one_out(
    state: State, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None
) -> jax.Array:
    """Returns for each row the scores of a state that had learned all but that row.

    The rows must be in the state, and the arguments are those of `downdate`. The result is
    [n, num_classes], in JAX's default float type; a row of weight 0 gets zeros.

    Raises:
        ValueError: If the state cannot have held a row.
        ConditioningError: If a row so outweighs the rest that rounding would spoil its scores.

    Example:
        >>> from real_jax import analytic
        >>> x, y = [[1], [1]], [4.0, 8.0]
        >>> state = analytic.update(analytic.init(1, 1, gamma=1.0), x, y)
        >>> analytic.leave_one_out(state, x, y).round(4).tolist()
        [[4.0], [2.0]]
    """
    state = forms.on_device(state)
    rows = batches.as_rows(x, y, weights, state.dim, state.num_classes)
    scores = _evaluate(_left_out_scores, state, rows)
    if _has_nan(scores):
        forms.check_finite_weights(state)
        batches.check_values(rows, state.num_classes)
        if _has_nan(_evaluate(_left_out_scores, state, rows, False)):
            raise ValueError(
                "The state does not hold these rows, or holds no others to place its intercept. "
                "Pass rows that were added, with the same weights."
            )
        by_row, _ = batches.weighted_squares(rows)
        raise conditioning.too_small(state.gamma, conditioning.gamma_for_removal(by_row))
    return scores


def _evaluate(function: Callable[..., jax.Array], state: State, rows: Any, *options: Any) -> Array:
    """Calls `function` in x64. Rows that are not traced go in chunks of a few fixed lengths."""
    dtype = np.float64 if jax.enable_x64.value else np.float32
    state, rows = float64.prepare_tracers((state, rows))
    n = len(rows.x if isinstance(rows, Rows) else rows)
    with jax.enable_x64(True):
        if n == 0 or (n == 1 and type(rows) is np.ndarray) or float64.is_traced(state, rows):
            return function(state, rows, dtype, *options)
        results = [
            function(state, chunk, dtype, *options)
            for chunk in batches.padded_chunks(rows, _ROWS_AT_ONCE)
        ]
        if float64.is_traced(results):  # Constants inside a caller's jit.
            return jnp.concatenate(results)[:n]
    return jax.device_put(np.concatenate(results)[:n])


def _has_nan(result: jax.Array) -> bool:
    return not float64.is_traced(result) and bool(np.isnan(np.asarray(result)).any())


def _check_features(result: jax.Array, state: State) -> None:
    if _has_nan(result):
        forms.check_finite_weights(state)
        raise ValueError(
            "x holds NaN or infinity, or its scores overflow. Drop or scale such rows."
        )


def _finite_or_nan(values: jax.Array, dtype: Any) -> jax.Array:
    values = values.astype(dtype)
    return jnp.where(float64.refuse_tpu(jnp.isfinite(values)), values, jnp.nan)


def _centred(state: State, x: jax.Array) -> jax.Array:
    x = x.astype(jnp.float64)
    return x if state.means is None else x - state.means.x


@functools.partial(jax.jit, static_argnums=2)
def _scores(state: State, x: jax.Array, dtype: Any) -> jax.Array:
    scores = matmul(_centred(state, x), state.weights)
    return _finite_or_nan(scores if state.means is None else scores + state.means.y, dtype)


@functools.partial(jax.jit, static_argnums=2)
def _variances(state: State, x: jax.Array, dtype: Any) -> jax.Array:
    x = _centred(state, x)
    projected = jnp.hstack(symmetric.left_multiply(symmetric.split_columns(x), state.memory_tiles))
    # A refused update shows only in the weights.
    variances = jnp.where(jnp.isnan(state.weights[0]).any(), jnp.nan, (projected * x).sum(axis=1))
    variances = _finite_or_nan(variances, dtype)
    if state.means is None:
        return variances
    return variances + (1 / state.means.total_weight).astype(dtype)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _left_out_scores(
    state: State, rows: Rows, dtype: Any, check_rounding: bool = True
) -> jax.Array:
    x, y, weights, _ = batches.valid_or_nan(rows, state.num_classes)
    scores = _scores(state, x, jnp.float64)
    leverage = weights * _variances(state, x, jnp.float64)
    variances = leverage / (1 - leverage)  # Those of the weighted rows, once they are left out.
    is_valid = leverage < 1
    if check_rounding:
        scaled = jnp.sqrt(weights)[:, None] * _centred(state, x)
        amplification = conditioning.amplification_of_removal(scaled, state.gamma, variances)
        is_valid &= amplification <= conditioning.MAX_AMPLIFICATION
    left_out = jnp.where(is_valid[:, None], scores - variances[:, None] * (y - scores), jnp.nan)
    return _finite_or_nan(jnp.where(weights[:, None] == 0, 0, left_out), dtype)


@jax.custom_jvp
def _linear_in_features(scores: jax.Array, x: jax.Array, weights: jax.Array) -> jax.Array:
    """Gives the scores their derivative in float32, which JAX can transpose with x64 off."""
    return scores


@_linear_in_features.defjvp
def _derivative_in_features(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return _linear_in_features(*primals), matmul(tangents[1].astype(jnp.float32), primals[2])
