"""The Woodbury steps that add rows to a state and remove them. They run under a trace, in x64.

A step that must be refused makes the weights NaN.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from real_jax.analytic import conditioning, intercept, symmetric
from real_jax.analytic import rows as batches
from real_jax.analytic.forms import State
from real_jax.analytic.rows import Rows
from real_jax.analytic.symmetric import matmul

MAX_GROWTH = 5000  # How far forgetting may raise a diagonal entry of R above 1 / gamma.
LEAST_DISCOUNT_A_STEP = 0.1  # A step divides its rows' weights by their discount so far.
_REMOVAL_SLACK = 1e-5  # Well above the rounding that a state can hold.
_WIDEST_FULL_CHECK = 128  # Above it, d³ operations for a check would dwarf a removal's d².


class _Correction(NamedTuple):
    """With L Lᵀ = I ± X R Xᵀ, the new R is R ∓ VᵀV, and the new W is W ± Vᵀ L⁻¹ (Y - X W).

    L is triangular, so the first k rows of V and of the residual belong to the first k rows of X.
    """

    parts: list[jax.Array]  # X times the roots of the rows' weights, as `split_columns` gives it.
    root: jax.Array  # L⁻¹
    gains: list[jax.Array]  # V = L⁻¹ X R, in the same parts.
    residual: jax.Array  # L⁻¹ (Y - X W)


def add(state: State, rows: Rows) -> State:
    """Returns the state with these rows added."""
    if rows.forgetting is not None:
        return _in_steps(_discount_and_add, state, rows)
    rows, means = intercept.centre(state.means, batches.valid_or_nan(rows, state.num_classes))
    correction = _correction(state, rows, sign=1)
    state = _corrected(state, correction, sign=1)
    return state._replace(means=intercept.after(means, len(rows.x)))


def remove(state: State, rows: Rows, check_rounding: bool = True) -> State:
    """Returns the state with these rows removed."""
    state = _in_steps(functools.partial(_remove, check_rounding=check_rounding), state, rows)
    if state.dim > _WIDEST_FULL_CHECK:
        return state
    root = jnp.sqrt(_least_penalty(state) * jnp.ones(state.dim))
    margin = jnp.eye(state.dim) - root[:, None] * symmetric.to_full(state.memory_tiles) * root
    holds_penalty = jnp.isfinite(jnp.linalg.cholesky(margin)).all()
    return state._replace(weights=jnp.where(holds_penalty, state.weights, jnp.nan))


def _correction(state: State, rows: Rows, sign: int) -> _Correction:
    x, y = batches.scale_by_root_weights(rows, state.num_classes, jnp.float64)
    parts = symmetric.split_columns(x)
    projected = symmetric.left_multiply(parts, state.memory_tiles)
    leverage = sum(matmul(p, part.T) for p, part in zip(projected, parts, strict=True))
    root = symmetric.inverse_factor(jnp.eye(len(x)) + sign * leverage)
    if sign > 0:  # Checked this early, R's diagonal is read before a scan overwrites R in place.
        root = jnp.where(_can_add(state, parts), root, jnp.nan)
    gains = [matmul(root, part) for part in projected]
    scores = sum(map(matmul, parts, symmetric.split_rows(state.weights)))
    return _Correction(parts, root, gains, matmul(root, y - scores))


def _corrected(state: State, correction: _Correction, sign: int) -> State:
    change = jnp.concatenate(
        [matmul(symmetric.transposed(gain), correction.residual) for gain in correction.gains]
    )
    return state._replace(
        memory_tiles=jax.tree.map(
            jnp.subtract if sign > 0 else jnp.add,
            state.memory_tiles,
            symmetric.gram(correction.gains),
        ),
        weights=state.weights + sign * change,
    )


def _can_add(state: State, parts: list[jax.Array]) -> jax.Array:
    # Only forgetting raises R above 1 / gamma, and it also forgets the rounding that this causes.
    diagonal = jnp.minimum(symmetric.diagonal(state.memory_tiles), 1 / state.gamma)
    total = sum(map(conditioning.amplification, parts, symmetric.split_rows(diagonal)))
    return jnp.less_equal(total, conditioning.MAX_AMPLIFICATION)


def _in_steps(
    step: Callable[[State, Rows], tuple[State, jax.Array]], state: State, rows: Rows
) -> State:
    """Repeats a step, which says how many rows it took, until all are taken."""
    n = len(rows.x)
    if n == 1:
        return step(state, rows)[0]
    length = min(n, max(16, state.dim // 16))  # Longer steps spend too much on L.
    padded = jax.tree.map(lambda array: batches.pad(array, n + length), rows)

    def advance(carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state, start = carry
        chunk = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, start, length), padded)
        state, count = step(state, chunk)
        return state, start + count

    return jax.lax.while_loop(lambda carry: carry[1] < n, advance, (state, jnp.int32(0)))[0]


def _discount_and_add(state: State, rows: Rows) -> tuple[State, jax.Array]:
    """Takes rows until their discount is too deep for one step, or until R has grown too far."""
    rows = batches.valid_or_nan(rows, state.num_classes)
    used = rows.weights != 0
    discounts = jnp.cumprod(jnp.where(used, rows.forgetting, 1))
    in_reach = ~(discounts < LEAST_DISCOUNT_A_STEP) | (jnp.cumsum(used) <= 1)
    discounts = jnp.where(in_reach, discounts, 1)
    rows = rows._replace(weights=jnp.where(in_reach, rows.weights / discounts, 0))
    rows, means = intercept.centre(state.means, rows)
    correction = _correction(state, rows, sign=1)

    shrinkage = jnp.cumsum(jnp.hstack(correction.gains) ** 2, axis=0)
    growth = (state.gamma * (symmetric.diagonal(state.memory_tiles) - shrinkage)).max(axis=1)
    overgrown = in_reach & used & (growth > MAX_GROWTH * discounts)
    taken = in_reach & (jnp.cumsum(overgrown) == overgrown)
    count = taken.sum(dtype=jnp.int32)
    discount = discounts[count - 1]

    gains = [jnp.where(taken[:, None], gain, 0) for gain in correction.gains]
    state = _corrected(state, correction._replace(gains=gains), sign=1)
    state = state._replace(
        memory_tiles=jax.tree.map(lambda tile: tile * (1 / discount), state.memory_tiles),
        penalty_left=state.penalty_left * discount,
        means=intercept.after(means, count, discount),
    )
    is_due = overgrown.any()
    state = jax.lax.cond(
        _any_over_vmap(is_due), _renew_penalty, lambda state, _: state, state, is_due
    )
    return state, count


@jax.custom_batching.custom_vmap
def _any_over_vmap(flag: jax.Array) -> jax.Array:
    """Keeps a condition unbatched. With a batched one, `cond` would always run both branches."""
    return flag


_any_over_vmap.def_vmap(lambda size, is_batched, flags: (_any_over_vmap(flags.any()), False))


def _renew_penalty(state: State, is_due: jax.Array) -> State:
    """Adds gamma to R⁻¹ again, centred on the present weights, which therefore stay as they are."""
    memory = symmetric.to_full(state.memory_tiles)
    root = symmetric.inverse_factor(memory + jnp.eye(state.dim) / state.gamma)
    gains = symmetric.split_columns(jnp.where(is_due, matmul(root, memory), 0))
    return state._replace(
        memory_tiles=jax.tree.map(jnp.subtract, state.memory_tiles, symmetric.gram(gains)),
        penalty_left=state.penalty_left + is_due,
    )


def _least_penalty(state: State) -> jax.Array:
    """What R⁻¹ holds besides rows. A removal that leaves less took rows that were not there."""
    return state.gamma * state.penalty_left / (1 + _REMOVAL_SLACK)


def _remove(state: State, rows: Rows, check_rounding: bool) -> tuple[State, jax.Array]:
    rows = batches.valid_or_nan(rows, state.num_classes)
    rows, means = intercept.centre(state.means, rows, sign=-1)
    correction = _correction(state, rows, sign=-1)

    # These two checks look along each axis, and along R x for each row.
    penalty = _least_penalty(state)
    gains = jnp.hstack(correction.gains)
    diagonal = symmetric.diagonal(state.memory_tiles) + (gains**2).sum(axis=0)
    variances = (correction.root**2).sum(axis=0) - 1
    penalised = (penalty * matmul(correction.root.T, gains) ** 2).sum(axis=1)
    is_valid = (penalty * diagonal <= 1).all() & (penalised <= variances + _REMOVAL_SLACK).all()
    if check_rounding:
        amplification = conditioning.amplification_of_removal(
            jnp.hstack(correction.parts), state.gamma, variances
        )
        is_valid &= amplification.sum() <= conditioning.MAX_AMPLIFICATION
    residual = jnp.where(is_valid, correction.residual, jnp.nan)
    state = _corrected(state, correction._replace(residual=residual), sign=-1)
    return state._replace(means=intercept.after(means, len(rows.x))), jnp.int32(len(rows.x))
