"""Which devices there are, and the one way in which work is spread over them."""

import os
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.typing import ArrayLike

from real_jax.support.errors import UsageError

AXIS = "batch"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe() -> str:
    kind = jax.devices()[0].device_kind
    return f"{jax.device_count()} × {kind} on {jax.process_count()} host(s)"


def check_setup() -> None:
    """Refuses devices on which a run would fail only later. All hosts must call it."""
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        # A TPU pod's chips find each other unasked, but Orbax needs JAX's coordinator.
        raise UsageError(
            f"This is one of {jax.process_count()} hosts. Add --cluster to the command on each, or "
            "in Python call jax.distributed.initialize() first."
        )
    if not same_on_all_hosts(str(jax.local_device_count())):
        raise UsageError("The hosts have different numbers of devices. Give each the same number.")
    try:
        jax.local_devices(backend="cpu")
    except RuntimeError:
        raise UsageError("A run also needs the CPU. Add ,cpu to JAX_PLATFORMS.") from None


def is_leader() -> bool:
    """Whether this is the one host that writes results."""
    return jax.process_index() == 0


def compute_dtype() -> Any:
    return jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16


def parallel(
    function: Callable[..., Any],
    in_axes: tuple[int | None, ...],
    *,
    out_axes: int | None = None,
    donate: tuple[int, ...] = (),
) -> Callable[..., Any]:
    """Runs on all devices. With `out_axes=None`, every output must be the same on each."""
    return jax.pmap(function, AXIS, in_axes=in_axes, out_axes=out_axes, donate_argnums=donate)


def replicate(tree: Any) -> Any:
    """Copies to each of this host's devices, for an argument whose `in_axes` is None."""
    return jax.device_put(tree, _sharding(jax.local_devices()))


def scatter(tree: Any) -> Any:
    """Spreads [local devices, ...] over this host's devices, for an `in_axes` of 0."""
    return jax.device_put(tree, _sharding(jax.local_devices(), AXIS))


def host_share(rows: np.ndarray) -> np.ndarray:
    """This host's part of a global batch, as [local devices, rows a device, ...]."""
    by_host = rows.reshape(jax.process_count(), jax.local_device_count(), -1, *rows.shape[1:])
    return by_host[jax.process_index()]


def global_rows(pieces: Sequence[ArrayLike]) -> jax.Array:
    """One array, sharded by rows over all hosts, from a piece for each of this host's devices."""
    placed = [jax.device_put(p, d) for p, d in zip(pieces, jax.local_devices(), strict=True)]
    by_host = sorted(jax.devices(), key=lambda device: device.process_index)
    shape = (len(by_host) * len(placed[0]), *placed[0].shape[1:])
    return jax.make_array_from_single_device_arrays(shape, _sharding(by_host, AXIS), placed)


def _sharding(devices: Sequence[Any], *axes: str) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(np.array(devices), AXIS), jax.P(*axes))


def uneven_share(items: np.ndarray) -> np.ndarray:
    """This host's run of any number of items; `concatenate_hosts` joins the results in order."""
    return np.array_split(items, jax.process_count())[jax.process_index()]


def from_all_hosts(array: np.ndarray) -> np.ndarray:
    """Every host's array, stacked. All hosts must call it, and it waits for them."""
    if jax.process_count() == 1 or array.size == 0:
        return np.broadcast_to(array, (jax.process_count(), *array.shape))
    # As bytes, since JAX would cut 64-bit numbers to 32.
    gathered = multihost_utils.process_allgather(np.frombuffer(array.tobytes(), np.uint8))
    return np.asarray(gathered).view(array.dtype).reshape(-1, *array.shape)


def concatenate_hosts(rows: np.ndarray) -> np.ndarray:
    """Every host's rows, however many each has. All hosts must call it."""
    lengths = from_all_hosts(np.array(len(rows)))
    padded = np.pad(rows, [(0, lengths.max() - len(rows))] + [(0, 0)] * (rows.ndim - 1))
    return np.concatenate([r[:n] for r, n in zip(from_all_hosts(padded), lengths, strict=True)])


def on_all_hosts(condition: bool) -> bool:
    """Whether the condition holds on every host. All hosts must call it."""
    return bool(from_all_hosts(np.array(condition)).all())


def same_on_all_hosts(text: str) -> bool:
    digests = from_all_hosts(np.array(zlib.crc32(text.encode(errors="surrogateescape"))))
    return bool((digests == digests[0]).all())


def refuse_together(complaint: str) -> None:
    """Raises any host's complaint on all of them, so that none is left waiting."""
    encoded = f"{complaint}\0".encode(errors="backslashreplace")
    complaints = concatenate_hosts(np.frombuffer(encoded, np.uint8)).tobytes().decode().split("\0")
    if any(complaints):
        raise UsageError("\n".join(dict.fromkeys(filter(None, complaints))))
