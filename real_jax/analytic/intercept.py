"""An unpenalised intercept, which is the same as regressing on centred rows."""

import jax
import jax.numpy as jnp

from real_jax.analytic.forms import Means
from real_jax.analytic.rows import Rows

_EMPTY = (
    1e-9  # The share of its weight that a removal must leave for a state to count as not empty.
)


def centre(means: Means | None, rows: Rows, sign: int = 1) -> tuple[Rows, Means | None]:
    """Returns rows whose plain products are the change in the centred ones (Welford's method).

    Each row is taken relative to the means before it. The second result holds the means before
    each row and after the last. A sign of -1 removes the rows. Without means, nothing changes.
    """
    if means is None:
        return rows, None

    def running_sum(values: jax.Array) -> jax.Array:
        return sign * jnp.cumulative_sum(values, axis=0, include_initial=True)

    total = means.total_weight + running_sum(rows.weights)
    least = _EMPTY * means.total_weight if sign < 0 else 0.0
    total = jnp.where(total < -least, jnp.nan, jnp.where(total <= least, 0, total))
    divisor = jnp.where(total == 0, jnp.where(least > 0, least, 1), total)
    x, y = (
        mean + running_sum(rows.weights[:, None] * (values - mean)) / divisor[:, None]
        for mean, values in ((means.x, rows.x), (means.y, rows.y))
    )
    # The very first row gets weight 0, which would hide a NaN in it.
    weights = jnp.where(jnp.isfinite(x[-1]).all(), rows.weights * total[:-1] / divisor[1:], jnp.nan)
    return Rows(rows.x - x[:-1], rows.y - y[:-1], weights), Means(total, x, y)


def after(
    running: Means | None, count: int | jax.Array, discount: float | jax.Array = 1.0
) -> Means | None:
    """Picks the means after the first `count` rows from the second result of `centre`."""
    if running is None:
        return None
    return Means(running.total_weight[count] * discount, running.x[count], running.y[count])
