"""Orbax checkpoints of a training: its state and its history, with a checksum over both."""

import dataclasses
import errno
import functools
import json
import os
import zlib
from typing import Any

import jax
import numpy as np
from etils import epath

from real_jax.support import devices
from real_jax.support.errors import Damaged
from real_jax.support.progress import log
from real_jax.training.loop import diverged
from real_jax.training.step import TrainState


@dataclasses.dataclass
class History:
    """Each finished epoch's means, the metrics of the current epoch's steps, and the CPU time."""

    epochs: list[dict[str, float]] = dataclasses.field(default_factory=list)
    steps: list[dict[str, float]] = dataclasses.field(default_factory=list)
    cpu_seconds: float = 0.0


class Checkpoints:
    """All hosts must call each method. Arrays are saved off the devices, so any can resume."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder

    def restore(self, like: TrainState) -> tuple[TrainState, History] | None:
        """Returns the latest checkpoint that is whole, with the constants of `like`."""
        if not devices.on_all_hosts(self._folder.exists()):
            return None
        steps = sorted(self._manager.all_steps(), reverse=True)
        for place, step in enumerate(steps):
            try:
                restored = self._restore(step, like)
            except Exception as error:  # Orbax and TensorStore raise many kinds, and bare ones.
                if step == steps[-1]:
                    raise Damaged(
                        f"The checkpoint {self._folder / str(step)} is damaged, and there is no "
                        f"earlier one. Delete {self._folder} to train from the start."
                    ) from error
                log.warning(f"{self._folder / str(step)} is damaged; trying the one before.")
            else:
                for damaged in steps[:place]:
                    self._manager.delete(damaged)
                return restored
        return None

    def save(self, state: TrainState, history: History) -> None:
        """Stores a checkpoint, and keeps the one before. Weights must be finite."""
        import orbax.checkpoint as ocp

        arrays, record = jax.device_get(_arrays_of(state)), dataclasses.asdict(history)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(arrays)):
            raise diverged(int(arrays["step"]))
        items = ocp.args.Composite(
            state=ocp.args.PyTreeSave(arrays),
            history=ocp.args.JsonSave({**record, "checksum": _checksum(arrays, record)}),
        )
        try:
            self._manager.save(int(arrays["step"]), args=items)
        except ValueError as error:  # TensorStore reports the system's errors so.
            for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code), str(self._folder)) from error
            raise

    def _restore(self, step: int, like: TrainState) -> tuple[TrainState, History]:
        import orbax.checkpoint as ocp  # Slow to import, and a finished stage needs none of it.

        target = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), _arrays_of(like))
        items = ocp.args.Composite(  # Format 1 also held the teacher, and had no checksum.
            state=ocp.args.PyTreeRestore(target, partial_restore=True),
            history=ocp.args.JsonRestore(),
        )
        restored = self._manager.restore(step, args=items)
        arrays, record = restored.state, restored.history
        if record.pop("checksum", None) not in (None, _checksum(arrays, record)):
            raise ValueError("The checksum does not match.")
        return like._replace(**arrays), History(**record)

    @functools.cached_property
    def _manager(self) -> Any:
        import orbax.checkpoint as ocp

        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, cleanup_tmp_directories=True, enable_async_checkpointing=False
        )
        manager: Any = ocp.CheckpointManager(self._folder, options=options)
        # Orbax 0.11 would ask JAX's preemption service, which is off: we handle SIGTERM ourselves.
        manager.reached_preemption = lambda step: False
        return manager


def _arrays_of(state: TrainState) -> dict[str, Any]:
    return {name: value for name, value in state._asdict().items() if name != "constants"}


def _checksum(arrays: Any, record: dict[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(record, sort_keys=True).encode())
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum
