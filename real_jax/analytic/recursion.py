"""The recursive least squares update, and prediction."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.analytic import conditioning, float64, forms, solving, symmetric
from real_jax.analytic import rows as batches
from real_jax.analytic.forms import State
from real_jax.analytic.rows import Rows
from real_jax.analytic.symmetric import Tiles, matmul

ROWS_A_STEP = 1024  # Longer steps spend too much on the n × n system.


def update(state: State, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> State:
    """Returns the ridge solution over all earlier rows and these, in float64.

    Works eagerly and under jit, scan and vmap. Under a trace, values that would raise an error
    make the weights NaN instead.

    Args:
        state: Left as it is.
        x: Features, [n, dim].
        y: Integer labels [n], or targets [n, num_classes].
        weights: One for each row, [n]; 0 marks padding.

    Raises:
        ValueError: For wrong shapes, labels out of range, NaN, infinity or negative weights.
        ConditioningError: If gamma is too small for features of this size.

    Example:
        >>> state = update(init(dim=2, num_classes=2, gamma=1.0), np.eye(2), np.array([0, 1]))
        >>> np.asarray(state.weights).round(6).tolist()
        [[0.5, 0.0], [0.0, 0.5]]
    """
    forms.check_state(state)
    rows = batches.as_rows(x, y, weights, state.dim, state.num_classes)
    if len(rows.x) == 0:
        return state
    state, rows = float64.refuse_truncated_gradients((state, rows))
    with jax.enable_x64(True):
        state = float64.to_device(state)
        # Woodbury costs 3 n d², and summing and folding n d² + 2 d³.
        route = _by_woodbury if len(rows.x) <= state.dim else _by_folding
        updated = route(state, rows)
        if not float64.is_traced(updated) and not np.isfinite(np.asarray(updated.weights)).all():
            _raise_cause(state, rows)
    return updated


def predict(state: State, x: ArrayLike) -> jax.Array:
    """The scores X W, [n, num_classes]: computed in float64, returned in JAX's default float."""
    forms.check_state(state)
    dtype = jax.dtypes.canonicalize_dtype(np.float64)
    features = batches.as_features(x, state.dim)
    weights, features = float64.refuse_truncated_gradients((state.weights, features))
    with jax.enable_x64(True):
        weights = float64.to_device(weights)
        if float64.is_traced(features, _scores(weights, np.zeros((0, state.dim)), dtype)):
            return _scores(weights, jnp.asarray(features), dtype)
        features = np.asarray(features)
        scores = np.empty((len(features), state.num_classes), dtype)
        for start in range(0, len(features), ROWS_A_STEP):
            chunk = features[start : start + ROWS_A_STEP]
            padded_scores = np.asarray(_scores(weights, batches.pad(chunk), dtype))
            scores[start : start + len(chunk)] = padded_scores[: len(chunk)]
    if not np.isfinite(scores).all():
        forms.check_finite_weights(state)
        raise ValueError(
            "x holds NaN or infinity, or its scores overflow. Drop or scale such rows."
        )
    return jax.device_put(scores)


@functools.partial(jax.jit, static_argnames="dtype")
def _scores(weights: jax.Array, x: jax.Array, dtype: Any) -> jax.Array:
    scores = matmul(x.astype(jnp.float64), weights)
    return jnp.where(float64.refuse_tpu(jnp.isfinite(scores)), scores, jnp.nan).astype(dtype)


def _chunks(rows: Rows, max_traced_rows: int) -> Iterable[Rows]:
    if float64.is_traced(rows):
        return batches.chunks(jax.tree.map(jnp.asarray, rows), max_traced_rows)
    return map(float64.to_device, batches.padded_chunks(rows, ROWS_A_STEP))


def _by_woodbury(state: State, rows: Rows) -> State:
    for chunk in _chunks(rows, ROWS_A_STEP):
        if float64.is_traced(state, chunk):
            state = _traced_step(state, chunk)
        else:  # It waits, since each step that is queued holds a copy of R.
            state = _eager_step(jax.block_until_ready(state), chunk)
    return state


def _woodbury_step(state: State, rows: Rows) -> State:
    """With L Lᵀ = I + X R Xᵀ and V = L⁻¹ X R: R - VᵀV, and W + Vᵀ L⁻¹ (Y - X W)."""
    x, y = _valid_or_nan(rows, state.num_classes)
    growth = conditioning.amplification(x**2, symmetric.diagonal(state.memory_tiles))
    parts = symmetric.split_columns(x)
    projected = symmetric.left_multiply(parts, state.memory_tiles)
    system = sum(
        (matmul(p, part.T) for p, part in zip(projected, parts, strict=True)), jnp.eye(len(x))
    )
    root = symmetric.inverse_factor(system)
    root = jnp.where(growth <= conditioning.MAX_AMPLIFICATION, root, jnp.nan)
    gains = [matmul(root, part) for part in projected]
    residual = matmul(root, y - matmul(x, state.weights))
    return State(
        memory_tiles=jax.tree.map(jnp.subtract, state.memory_tiles, symmetric.gram(gains)),
        weights=state.weights + jnp.concatenate([matmul(gain.T, residual) for gain in gains]),
        gamma=state.gamma,
    )


_traced_step = jax.jit(_woodbury_step)
# The default schedule takes four times the scratch memory, whose page faults cost a sixth of a
# large step. Only an outermost jit can choose another.
_eager_step = jax.jit(
    _woodbury_step,
    compiler_options={"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"},
)


def _valid_or_nan(rows: Rows, num_classes: int) -> tuple[jax.Array, jax.Array]:
    faulty = functools.reduce(jnp.logical_or, batches.find_faults(rows, num_classes))
    x, y = batches.scale_by_root_weights(rows, num_classes, jnp.float64)
    return jnp.where(float64.refuse_tpu(faulty), jnp.nan, x), y


def _by_folding(state: State, rows: Rows) -> State:
    sums = None
    for chunk in _chunks(rows, len(rows.x)):
        sums = _add_products(sums, chunk, state.num_classes)
    assert sums is not None
    gram, cross = sums
    rounding = conditioning.rounding_of_sums(symmetric.diagonal(gram), np.float64)
    folded, error = solving.fold_sums(state, gram, cross, rounding)
    weights = jnp.where(error <= conditioning.FLOAT64_TOLERANCE, folded.weights, jnp.nan)
    return State(folded.memory_tiles, weights, state.gamma)


@functools.partial(jax.jit, static_argnames="num_classes", donate_argnames="sums")
def _add_products(
    sums: tuple[Tiles, jax.Array] | None, rows: Rows, num_classes: int
) -> tuple[Tiles, jax.Array]:
    x, y = _valid_or_nan(rows, num_classes)
    products = symmetric.gram(symmetric.split_columns(x)), matmul(x.T, y)
    return products if sums is None else jax.tree.map(jnp.add, sums, products)


def _raise_cause(state: State, rows: Rows) -> None:
    """Every failure shows as NaN weights, so only a failed update pays for the diagnosis."""
    forms.check_finite_weights(state)
    largest_square_norm, squares = 0.0, np.zeros(state.dim)
    for chunk in _chunks(rows, ROWS_A_STEP):
        faults = batches.find_faults(chunk, state.num_classes)
        batches.raise_faults(faults, rows, state.num_classes)
        x, _ = batches.scale_by_root_weights(chunk, state.num_classes, jnp.float64)
        largest_square_norm = max(largest_square_norm, float((x**2).sum()))
        squares += np.asarray((x**2).sum(axis=0))
    enough = conditioning.gamma_for_recursion(largest_square_norm)
    if len(rows.x) > state.dim:
        rounding = conditioning.rounding_of_sums(squares, np.float64)
        enough = max(enough, conditioning.gamma_for_sums(rounding, conditioning.FLOAT64_TOLERANCE))
    raise conditioning.too_small(float(state.gamma), enough)
