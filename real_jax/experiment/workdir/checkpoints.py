"""Orbax checkpoints of a training stage: its state and its history."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from etils import epath

from real_jax.support import devices
from real_jax.training.loop import diverged
from real_jax.training.step import TrainState


@dataclasses.dataclass
class History:
    """Each finished epoch's means, and the metrics of the current epoch's steps."""

    epochs: list[dict[str, float]] = dataclasses.field(default_factory=list)
    steps: list[dict[str, float]] = dataclasses.field(default_factory=list)


class Checkpoints:
    """All hosts must call each method. Arrays are saved off the devices, so any can resume."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder

    def restore(self, like: TrainState) -> tuple[TrainState, History] | None:
        if not devices.on_all_hosts(self._folder.exists()):
            return None
        if (step := self._manager.latest_step()) is None:
            return None
        import orbax.checkpoint as ocp  # Slow to import, and a finished stage needs none of it.

        target = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(target), history=ocp.args.JsonRestore()
        )
        restored = self._manager.restore(step, args=items)
        return restored.state, History(**restored.history)

    def save(self, state: TrainState, history: History) -> None:
        import orbax.checkpoint as ocp

        on_host = jax.device_get(state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(on_host)):
            raise diverged(int(on_host.step))
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(on_host),
            history=ocp.args.JsonSave(dataclasses.asdict(history)),
        )
        self._manager.save(int(on_host.step), args=items)

    @functools.cached_property
    def _manager(self) -> Any:
        import orbax.checkpoint as ocp

        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, cleanup_tmp_directories=True, enable_async_checkpointing=False
        )
        return ocp.CheckpointManager(self._folder, options=options)
