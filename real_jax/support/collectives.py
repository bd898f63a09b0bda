"""Operations over the whole batch, which work inside `devices.parallel` and outside it alike."""

import jax
from jax import lax

from real_jax.support.devices import AXIS


def _axes() -> tuple[str, ...]:
    try:
        lax.axis_size(AXIS)
    except NameError:
        return ()
    return (AXIS,)


def device_count() -> int:
    """Returns the number of devices that share the batch."""
    return lax.axis_size(AXIS) if _axes() else 1


def mean(x: jax.Array) -> jax.Array:
    """Returns the mean over the devices."""
    return lax.pmean(x, _axes())


def concatenate(x: jax.Array, axis: int = 0) -> jax.Array:
    """Returns every device's rows, in the order of the global batch."""
    return lax.all_gather(x, AXIS, axis=axis, tiled=True) if _axes() else x


def places(count: int) -> jax.Array:
    """Returns the place in the global batch of each of this device's `count` rows."""
    return (lax.axis_index(AXIS) * count if _axes() else 0) + lax.iota("int32", count)
