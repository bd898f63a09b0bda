"""Process-wide settings of JAX. The command line makes them; imports do not."""

import os

import jax
import platformdirs

from real_jax.cpu import allocator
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


def use_cpu_cores(batch_size: int) -> None:
    """Makes one CPU device a core, as far as they divide the batch. Call it before any array.

    XLA spreads one convolution over cores less well than it runs one on each.
    """
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):  # A TPU leaves float64 to the CPU.
        jax.config.update("jax_platforms", f"{platforms},cpu")
    allocator.use_one_arena()
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = " ".join([*_XLA_CPU_FLAGS, flags])
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        most = max(1, min(usable_cores(), batch_size // _LEAST_IMAGES_A_CPU_DEVICE))
        count = max(n for n in range(1, most + 1) if batch_size % n == 0)
        jax.config.update("jax_num_cpu_devices", count)


def use_compilation_cache() -> None:
    """Keeps compiled programs in the user's cache folder, unless JAX was given another."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("real_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
