"""Refusing, before any training, a learner that would fail after it."""

import os
import pathlib

import jax
from ml_collections import ConfigDict

from real_jax.experiment.config import methods, stages
from real_jax.experiment.streams.pipeline import check_trainable
from real_jax.incremental.heads import Ridge
from real_jax.support import devices
from real_jax.support.errors import UsageError

_BYTES_AN_ENTRY = 24  # A phase holds at least three float64 matrices of the width squared.
_FEW_FEATURES = 100  # Other learners hold only the buffer, which has a row for each feature.
_CGROUP_LIMIT = pathlib.Path("/sys/fs/cgroup/memory.max")


def check_learner(config: ConfigDict) -> None:
    """Raises `UsageError` if the config's learner cannot run here. All hosts must call it."""
    is_ridge = issubclass(methods.learner_class(config), Ridge)
    width, memory = config.analytic.width, usable_memory()
    needed = _BYTES_AN_ENTRY * width * (width if is_ridge else _FEW_FEATURES)
    complaint = (
        f"analytic.width is {width}, which needs over {needed / 1e9:,.1f} GB of memory, and there "
        f"are {memory / 1e9:,.1f} GB. Choose {int((memory / 2 / _BYTES_AN_ENTRY) ** 0.5)} or less."
    )
    devices.refuse_together(complaint if needed > memory else "")

    if config.method != "analytic":
        if len(stages.frozen_stages(config)) > 1:
            raise UsageError(f"{config.method} trains one backbone. Name one in analytic.backbone.")
        settings = methods.method_settings(config, num_phases=1)
        check_trainable([methods.training_of(config, settings)], num_classes=2)


def usable_memory() -> int:
    """Returns the bytes of this host, its container or one of its GPUs, whichever is least."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if _CGROUP_LIMIT.exists() and (text := _CGROUP_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    if jax.default_backend() == "gpu":  # A TPU has no float64, so its host holds the state.
        limits.append(jax.local_devices()[0].memory_stats()["bytes_limit"])
    return min(limits)
