"""Adding rows to a state and removing them: the checks, the choice of route, and the refusals."""

import functools
from collections.abc import Callable, Iterable
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.analytic import (
    conditioning,
    float64,
    forms,
    intercept,
    single_row,
    solving,
    symmetric,
    woodbury,
)
from real_jax.analytic import rows as batches
from real_jax.analytic.forms import Means, State
from real_jax.analytic.rows import Rows
from real_jax.analytic.symmetric import Tiles, matmul

ROWS_A_STEP = 1024  # Longer steps spend too much on the n × n system.


def update(
    state: State,
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    forgetting: ArrayLike = 1.0,
) -> State:
    """Returns the ridge solution over all earlier rows and these, in float64.

    It works eagerly and under jit, scan and vmap. Under a trace, values that would raise an error
    make the weights NaN instead.

    Args:
        state: The state so far, which is left as it is.
        x: The features, [n, dim].
        y: Integer labels [n], or targets [n, num_classes]. With one output, float targets [n].
        weights: A weight for each row, [n]. A row of weight 0 is padding, and has no effect.
        forgetting: A factor in (0, 1], or one for each row, by which each row discounts all rows
            before it and the penalty. Whenever that lets a diagonal entry of R pass 5000 / gamma,
            as idle inputs do, the penalty is added afresh, centred on the weights at that row.

    Raises:
        ValueError: For wrong shapes, labels out of range, NaN, infinity or negative weights.
        ConditioningError: If gamma is too small for features of this size.

    Example:
        >>> from real_jax import analytic
        >>> state = analytic.init(dim=2, num_classes=2, gamma=1.0)
        >>> state = analytic.update(state, np.eye(2), np.array([0, 1]))
        >>> np.asarray(state.weights).round(6).tolist()
        [[0.5, 0.0], [0.0, 0.5]]
    """
    state = forms.on_device(state)
    rows = batches.as_rows(x, y, weights, state.dim, state.num_classes, forgetting)
    return single_row.add(state, rows) or _run(_learn, _refuse_update, state, rows)


def downdate(state: State, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> State:
    """Returns the state without these rows, which must have been added before.

    The arguments are those of `update`. After forgetting, pass each row's discounted weight.

    Raises:
        ValueError: If the state cannot have held these features. Wrong targets go unnoticed.
        ConditioningError: If the rows so outweigh the rest that rounding would spoil it.

    Example:
        >>> from real_jax import analytic
        >>> state = analytic.update(analytic.init(1, 1, gamma=1.0), [[1], [1]], [4.0, 8.0])
        >>> np.asarray(analytic.downdate(state, [[1]], [8.0]).weights).round(6).tolist()
        [[2.0]]
    """
    state = forms.on_device(state)
    rows = batches.as_rows(x, y, weights, state.dim, state.num_classes)
    return _run(_unlearn, _refuse_downdate, state, rows)


def _run(
    route: Callable[[State, Rows], State],
    refuse: Callable[[State, Rows], NoReturn],
    state: State,
    rows: Rows,
) -> State:
    if len(rows.x) == 0:
        return state
    state, rows = float64.prepare_tracers((state, rows))
    with jax.enable_x64(True):
        changed = route(state, rows)
        # Every failure shows as NaN weights, so only a failed call pays for the diagnosis.
        if not float64.is_traced(changed.weights) and not forms.has_finite_weights(changed):
            forms.check_finite_weights(state)
            batches.check_values(rows, state.num_classes)
            refuse(state, rows)
    return changed


def _is_tall(state: State, rows: Rows) -> bool:
    """Woodbury costs 3 n d² operations, and summing and folding n d² + 2 d³."""
    return len(rows.x) > state.dim and rows.forgetting is None


def _learn(state: State, rows: Rows) -> State:
    if _is_tall(state, rows):
        return _by_folding(state, rows)
    traced_rows = ROWS_A_STEP if rows.forgetting is None else len(rows.x)
    for chunk in _chunks(rows, traced_rows):
        if float64.is_traced(state, chunk):
            state = _traced_add(state, chunk)
        else:  # It waits, since each step that is queued holds a copy of R.
            state = _eager_add(jax.block_until_ready(state), chunk)
    return state


def _unlearn(state: State, rows: Rows, check_rounding: bool = True) -> State:
    for chunk in _chunks(rows, len(rows.x)):
        state = _remove(jax.block_until_ready(state), chunk, check_rounding)
    return state


_traced_add = jax.jit(woodbury.add)
# The default schedule takes four times the scratch space, whose page faults cost a sixth of a
# large step. Only an outermost jit can choose another.
_eager_add = jax.jit(
    woodbury.add,
    compiler_options={"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"},
)
_remove = jax.jit(woodbury.remove, static_argnums=2)


def _chunks(rows: Rows, max_traced_rows: int) -> Iterable[Rows]:
    if float64.is_traced(rows):
        return batches.chunks(jax.tree.map(jnp.asarray, rows), max_traced_rows)
    return batches.padded_chunks(rows, ROWS_A_STEP)


def _by_folding(state: State, rows: Rows) -> State:
    sums, means = None, state.means
    for chunk in _chunks(rows, len(rows.x)):
        sums, means = _add_products(sums, means, float64.to_device(chunk), state.num_classes)
    assert sums is not None
    gram, cross = sums
    rounding = conditioning.rounding_of_sums(symmetric.diagonal(gram), np.float64)
    folded, error = solving.fold_sums(state, gram, cross, rounding)
    weights = jnp.where(error <= conditioning.FLOAT64_TOLERANCE, folded.weights, jnp.nan)
    return folded._replace(weights=weights, means=means)


@functools.partial(jax.jit, static_argnames="num_classes", donate_argnames="sums")
def _add_products(
    sums: tuple[Tiles, jax.Array] | None, means: Means | None, rows: Rows, num_classes: int
) -> tuple[tuple[Tiles, jax.Array], Means | None]:
    rows, means = intercept.centre(means, batches.valid_or_nan(rows, num_classes))
    x, y = batches.scale_by_root_weights(rows, num_classes, jnp.float64)
    parts = symmetric.split_columns(x)
    cross = jnp.vstack([matmul(symmetric.transposed(part), y) for part in parts])
    products = symmetric.gram(parts), cross
    sums = products if sums is None else jax.tree.map(jnp.add, sums, products)
    return sums, intercept.after(means, len(x))


def _refuse_update(state: State, rows: Rows) -> NoReturn:
    squares = [batches.weighted_squares(chunk) for chunk in batches.chunks(rows, ROWS_A_STEP)]
    largest = max(by_row.sum() for by_row, _ in squares)
    if rows.forgetting is not None:
        largest /= min(woodbury.LEAST_DISCOUNT_A_STEP, np.asarray(rows.forgetting).min())
    enough = conditioning.gamma_for_recursion(largest)
    if _is_tall(state, rows):
        rounding = conditioning.rounding_of_sums(sum(by_column for _, by_column in squares), float)
        enough = max(enough, conditioning.gamma_for_sums(rounding, conditioning.FLOAT64_TOLERANCE))
    raise conditioning.too_small(state.gamma, enough)


def _refuse_downdate(state: State, rows: Rows) -> NoReturn:
    if not forms.has_finite_weights(_unlearn(state, rows, check_rounding=False)):
        raise ValueError(
            "The state does not hold these rows. Remove only rows that were added, with the same "
            "weights, or with their discounted weights after forgetting."
        )
    by_row, _ = batches.weighted_squares(rows)
    raise conditioning.too_small(state.gamma, conditioning.gamma_for_removal(by_row))
