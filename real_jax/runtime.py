"""Process-wide settings that make a CPU faster. The command line makes them; imports do not."""

import contextlib
import ctypes
import importlib.util
import os
import platform
from collections.abc import Iterator

import jax
import platformdirs

from real_jax.support.devices import usable_cores

_LEAST_IMAGES_A_CPU_DEVICE = 8
_XLA_CPU_FLAGS = (
    # By default XLA aborts when a device waits 40 s for another, as after a suspend.
    "--xla_cpu_collective_call_terminate_timeout_seconds=86400",
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds=3600",
    # Each core has its own device, so reusing memory gains more than running operations at once.
    "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # A loop over 16 channels is otherwise unrolled, and then vectorised across pixels, slowly.
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling=true",
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # glibc's.
_is_keeping = False


def use_cpu_cores(batch_size: int) -> None:
    """Makes one CPU device a core, as far as they divide the batch. Call it before any array.

    XLA spreads one convolution over cores less well than it runs one on each.
    """
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):  # A TPU leaves float64 to the CPU.
        jax.config.update("jax_platforms", f"{platforms},cpu")
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = " ".join([*_XLA_CPU_FLAGS, flags])
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        most = max(1, min(usable_cores(), batch_size // _LEAST_IMAGES_A_CPU_DEVICE))
        count = max(n for n in range(1, most + 1) if batch_size % n == 0)
        jax.config.update("jax_num_cpu_devices", count)


def use_compilation_cache() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("real_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def keep_freed_memory() -> None:
    """Has glibc reuse a train step's scratch memory, where it would map and zero it anew.

    That takes a single arena, which an accelerator's many loader threads would queue for.
    """
    global _is_keeping
    has_accelerator = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] == "glibc" and not has_accelerator:
        _set_malloc_options({_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1})
        _is_keeping = True


@contextlib.contextmanager
def returning_freed_memory() -> Iterator[None]:
    """Suspends `keep_freed_memory`, under which each new analytic state would grow the heap."""
    if not _is_keeping:
        yield
        return
    _set_malloc_options({_M_MMAP_MAX: 2**16, _M_MMAP_THRESHOLD: 2**22, _M_TRIM_THRESHOLD: 2**26})
    ctypes.CDLL(None).malloc_trim(0)
    try:
        yield
    finally:
        keep_freed_memory()


def _set_malloc_options(values: dict[int, int]) -> None:
    for option, value in values.items():
        ctypes.CDLL(None).mallopt(option, value)
