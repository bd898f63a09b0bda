"""The one training loop. It does no input or output: it pauses, and its caller does."""

import collections
import contextlib
import enum
import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import chex
import jax
import numpy as np

from real_jax.data.loading.batches import Batches
from real_jax.support import devices
from real_jax.support.errors import UsageError
from real_jax.training.losses import Metrics
from real_jax.training.step import Step, TrainState

_STEPS_IN_FLIGHT = 3  # Metrics are read this late, so the devices never wait for the host.


class Request(enum.IntEnum):
    """What a host wants of all hosts. The largest wins."""

    CONTINUE = 0
    SAVE = 1
    STOP = 2


class Pause(NamedTuple):
    """The end of an epoch, or a step at which all hosts act on a request.

    Attributes:
        step: The number of steps taken.
        state: Valid until the loop goes on.
        metrics: Of each step since the last pause.
        request: The largest that any host made since then.
    """

    step: int
    state: TrainState
    metrics: list[dict[str, float]]
    request: Request


def train(
    step: Step,
    state: TrainState,
    batches: Batches,
    *,
    num_steps: int,
    steps_per_epoch: int,
    request: Callable[[], Request],
    on_step: Callable[[], object],
) -> Generator[Pause, None, None]:
    """Trains from `state.step` to `num_steps`. A loss that is not finite is an error."""
    taken = int(state.step)
    state = devices.replicate(state)
    flags = {r: devices.scatter(np.full(jax.local_device_count(), r, np.int32)) for r in Request}
    in_flight: collections.deque[Metrics] = collections.deque()
    with contextlib.closing(batches(taken)) as stream:
        while taken < num_steps:
            epoch_end = (taken // steps_per_epoch + 1) * steps_per_epoch
            agreed, finished = Request.CONTINUE, []
            while (more := taken < epoch_end and not agreed) or in_flight:
                if more:
                    state, metrics = step(state, next(stream), flags[request()])
                    in_flight.append(metrics)
                    taken += 1
                if not more or len(in_flight) > _STEPS_IN_FLIGHT:
                    values = _read(in_flight.popleft(), taken - len(in_flight))
                    agreed = max(agreed, Request(int(values.pop("request"))))
                    finished.append(values)
                    on_step()
            yield Pause(taken, state, finished, agreed)


def _read(metrics: Metrics, step: int) -> dict[str, float]:
    chex.assert_rank([*metrics.values()], 0, custom_message="A loss may log only batch means.")
    values = {name: float(value) for name, value in jax.device_get(metrics).items()}
    if not math.isfinite(values["loss"]):
        raise diverged(step)
    return values


def diverged(step: int) -> UsageError:
    return UsageError(
        f"Training diverged at step {step}; the last good checkpoint is kept. "
        "Lower this stage's learning_rate, or raise its warmup."
    )
