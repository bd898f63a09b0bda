"""Ridge regression that learns in pieces and equals the joint solution.

`State` is the recursive form: `update` and `downdate` it with rows, then `predict`. `Statistics` is
the additive form: `accumulate`, `merge`, `subtract` and `discount` it, then `solve` for any gamma.
"""

from real_jax.analytic.conditioning import ConditioningError
from real_jax.analytic.forms import State, Statistics, grow, init, init_statistics
from real_jax.analytic.prediction import leave_one_out, predict, variance
from real_jax.analytic.recursion import downdate, update
from real_jax.analytic.solving import fold, solve, to_state
from real_jax.analytic.statistics import accumulate, discount, mean_square_norm, merge, subtract
from real_jax.analytic.storage import from_arrays, load, save, to_arrays

__all__ = [
    "ConditioningError",
    "State",
    "Statistics",
    "accumulate",
    "discount",
    "downdate",
    "fold",
    "from_arrays",
    "grow",
    "init",
    "init_statistics",
    "leave_one_out",
    "load",
    "mean_square_norm",
    "merge",
    "predict",
    "save",
    "solve",
    "subtract",
    "to_arrays",
    "to_state",
    "update",
    "variance",
]
