"""A learner's state between phases, with the figures so far."""

import dataclasses
from typing import Any

import numpy as np
from etils import epath

from real_jax.experiment.workdir import pytrees
from real_jax.experiment.workdir.recovery import read_if_intact
from real_jax.support import archive, devices

_KEPT = 2  # So that a damaged one gives way to the one before.


@dataclasses.dataclass
class Record:
    """What the phases so far have shown.

    Attributes:
        phases: The accuracies after each.
        learning_seconds: The CPU time that learning each took.
        scoring_seconds: That of scoring them all.
        described: What the learner says of its latest state.
    """

    phases: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    learning_seconds: list[float] = dataclasses.field(default_factory=list)
    scoring_seconds: float = 0.0
    described: dict[str, Any] = dataclasses.field(default_factory=dict)


def save(folder: epath.Path, state: Any, record: Record, initial_state: Any) -> None:
    """Writes a checkpoint, and removes all but the one before it."""
    arrays, tree = pytrees.encode(state, initial_state)  # On all hosts, so that all refuse alike.
    if devices.is_leader():
        count = len(record.phases)
        archive.save(_path(folder, count), arrays, {"tree": tree, "record": vars(record)})
        for older in [number for number in _numbers(folder) if number <= count][:-_KEPT]:
            _path(folder, older).unlink()


def restore(folder: epath.Path, initial_state: Any) -> tuple[Any, Record]:
    """Returns the latest intact checkpoint, or else the start. All hosts must call it."""

    def read(path: epath.Path) -> tuple[Any, Record]:
        arrays, description = archive.load(path)
        state = pytrees.decode(arrays, description["tree"], initial_state)
        return state, Record(**description["record"])

    for number in np.unique(devices.concatenate_hosts(np.array(_numbers(folder), int)))[::-1]:
        if restored := read_if_intact(read, _path(folder, number)):
            return restored
    return initial_state, Record()


def _path(folder: epath.Path, num_phases: int) -> epath.Path:
    return folder / f"after-{num_phases}.safetensors"


def _numbers(folder: epath.Path) -> list[int]:
    return sorted(int(p.stem.removeprefix("after-")) for p in folder.glob("after-*.safetensors"))
