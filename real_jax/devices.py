"""Which devices there are, and the one way in which work is spread over them."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jax.experimental import multihost_utils

AXIS = "batch"
_LEAST_IMAGES_A_CPU_DEVICE = 8


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_cpu_cores(batch_size: int) -> None:
    """Makes one CPU device a core, as far as they divide the batch. Call it before any array.

    XLA spreads one convolution over cores less well than it runs one on each.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    # By default XLA aborts when a device waits 40 s for another, as after a suspend.
    os.environ["XLA_FLAGS"] = f"--xla_cpu_collective_call_terminate_timeout_seconds=86400 {flags}"
    if jax.config.jax_num_cpu_devices < 0 and "host_platform_device_count" not in flags:
        most = max(1, min(usable_cores(), batch_size // _LEAST_IMAGES_A_CPU_DEVICE))
        count = max(n for n in range(1, most + 1) if batch_size % n == 0)
        jax.config.update("jax_num_cpu_devices", count)


def use_compilation_cache() -> None:
    if jax.config.jax_compilation_cache_dir is None:
        folder = platformdirs.user_cache_path("real_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def describe() -> str:
    kind = jax.devices()[0].device_kind
    return f"{jax.device_count()} × {kind} on {jax.process_count()} host(s)"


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
    return jax.device_put(tree, _local_sharding())


def scatter(tree: Any) -> Any:
    """Spreads [local devices, ...] over this host's devices, for an `in_axes` of 0."""
    return jax.device_put(tree, _local_sharding(AXIS))


def host_share(rows: np.ndarray) -> np.ndarray:
    """This host's part of a global batch, as [local devices, rows a device, ...]."""
    by_host = rows.reshape(jax.process_count(), jax.local_device_count(), -1, *rows.shape[1:])
    return by_host[jax.process_index()]


def _local_sharding(*axes: str) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(np.array(jax.local_devices()), AXIS), jax.P(*axes))


def from_all_hosts(array: np.ndarray) -> np.ndarray:
    """Every host's array, stacked. All hosts must call it, and it waits for them."""
    if jax.process_count() == 1:
        return array[None]
    return np.asarray(multihost_utils.process_allgather(array))
