"""Where rounding would spoil the solution, and which gamma would prevent that."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from real_jax.analytic.symmetric import Array

MAX_AMPLIFICATION = 5e8  # W's relative error is up to about 1e-16 times the amplification.
FLOAT64_TOLERANCE = 1e-7
FLOAT32_TOLERANCE = 1e-2
# The error lies along directions that the rows hardly span. With several rows a column, new rows
# hardly span them either, so far less of it reaches the scores.
FLOAT32_TOLERANCE_WITH_MANY_ROWS = 0.2
MANY_ROWS_A_COLUMN = 2
NUM_PROBES = 8


class ConditioningError(ValueError):
    """Rounding would spoil the solution.

    Attributes:
        gamma: A ridge penalty with which these rows could be learned.
    """

    def __init__(self, message: str, gamma: float = math.nan) -> None:
        super().__init__(message)
        self.gamma = gamma


def amplification(x: jax.Array, memory_diagonal: jax.Array) -> jax.Array:
    """How much adding these rows magnifies the rounding errors in R.

    This is trace(X R Xᵀ) without its cancelling terms: |X|² / gamma at first, less as R shrinks.
    """
    return jnp.sum(x**2 * memory_diagonal)


def amplification_of_removal(x: jax.Array, gamma: jax.Array, variances: jax.Array) -> jax.Array:
    """How much removing each row magnifies the rounding errors that adding it may have left.

    `variances` are xᵀ R x after the removal: how far each row outweighed the remaining ones.
    """
    return (x**2 / gamma).sum(axis=1) * variances


def gamma_for_recursion(square_norm: float) -> float:
    return square_norm / MAX_AMPLIFICATION


def gamma_for_removal(square_norms: np.ndarray) -> float:
    """A gamma that bounds `amplification_of_removal`, since xᵀ R x <= |x|² / gamma."""
    return float(np.linalg.norm(square_norms)) / math.sqrt(MAX_AMPLIFICATION)


def rounding_of_sums(gram_diagonal: Array, dtype: DTypeLike) -> Array:
    """The typical error of Gram entries that were summed in `dtype`."""
    return float(np.finfo(dtype).eps) * gram_diagonal


def probes(rounding: Array) -> Array:
    """Right-hand sides that are distributed like the rounding errors in a column of XᵀX."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(rounding), NUM_PROBES))
    return rounding[:, None] ** 0.5 * signs


def estimated_error(rounding: Array, weights: Array, solved_probes: Array) -> Array:
    """The relative error of W = A⁻¹ C: A⁻¹ E W, for a random E of the size of A's rounding."""
    squares = weights**2
    weighted_rounding = (rounding[:, None] * squares).sum() / (squares.sum() + np.finfo(float).tiny)
    return (weighted_rounding * (solved_probes**2).sum() / NUM_PROBES) ** 0.5


def gamma_for_sums(rounding: np.ndarray, tolerance: float) -> float:
    """A gamma that bounds `estimated_error` by the tolerance, since |A⁻¹| <= 1 / gamma."""
    return math.sqrt(rounding.max() * rounding.sum()) / tolerance


def too_small(gamma: Array, enough: float, *, float32_products: bool = False) -> ConditioningError:
    gamma = np.asarray(gamma).min()
    if not math.isfinite(enough):
        return ConditioningError("The products of these rows overflow. Scale the features down.")
    enough = 10.0 ** math.ceil(math.log10(2 * max(enough, gamma)))
    alternative = 'accumulate with products="float64"' if float32_products else "scale them down"
    return ConditioningError(
        f"gamma = {gamma:g} is too small for features of this size: rounding would spoil the "
        f"weights. Use gamma >= {enough:g}, or {alternative}.",
        enough,
    )
