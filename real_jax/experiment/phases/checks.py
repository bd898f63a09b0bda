"""Refusing, before any training, a learner that would fail after it."""

import os
import pathlib

import jax
from ml_collections import ConfigDict

from real_jax.experiment.config import learners
from real_jax.incremental.heads import Ridge
from real_jax.support import devices

_BYTES_AN_ENTRY = 24  # A phase holds at least three float64 matrices of the width squared.
_CGROUP_LIMIT = pathlib.Path("/sys/fs/cgroup/memory.max")


def check_learner(config: ConfigDict) -> None:
    """Raises `UsageError` for an unknown head, or too wide a buffer. All hosts must call it."""
    width, memory = config.analytic.width, usable_memory()
    # Other heads hold only the buffer, which has a row for each of some hundred features.
    needed = (
        _BYTES_AN_ENTRY
        * width
        * (width if issubclass(learners.head_class_of(config), Ridge) else 100)
    )
    complaint = (
        f"analytic.width is {width}, which needs over {needed / 1e9:,.1f} GB of memory, and there "
        f"are {memory / 1e9:,.1f} GB. Choose {int((memory / 2 / _BYTES_AN_ENTRY) ** 0.5)} or less."
    )
    devices.refuse_together(complaint if needed > memory else "")


def usable_memory() -> int:
    """Returns the bytes of this host, its container or one of its GPUs, whichever is least."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if _CGROUP_LIMIT.exists() and (text := _CGROUP_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    if jax.default_backend() == "gpu":  # A TPU has no float64, so its host holds the state.
        limits.append(jax.local_devices()[0].memory_stats()["bytes_limit"])
    return min(limits)
