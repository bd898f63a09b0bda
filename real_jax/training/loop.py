"""The one training loop. It does no input or output: it pauses, and its caller does."""

import collections
import contextlib
import dataclasses
import enum
import functools
import math
import time
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from real_jax.cpu.allocator import keeping_freed_memory
from real_jax.data.loading.batches import Batches, steps_per_epoch
from real_jax.support import devices
from real_jax.support.errors import UsageError
from real_jax.training.losses import Metrics
from real_jax.training.step import Step, Task, TrainState, init_state

_DISPATCHES_IN_FLIGHT = 3  # Metrics are read this late, so the devices never wait for the host.


@dataclasses.dataclass(frozen=True)
class Job:
    """One whole training of a network.

    Attributes:
        name: For the log.
        task: What a step does.
        batches: What the steps are fed.
        num_images: In an epoch.
        batch_size: Over all devices.
        epochs: Passes over the images.
        seed: For the weights and for every draw of a step.
        start: Variables that replace the random ones at their paths.
        constants: Any arrays that the loss reads.
    """

    name: str
    task: Task
    batches: Batches
    num_images: int
    batch_size: int
    epochs: int
    seed: int
    start: Mapping[str, Any] | None = None
    constants: Any = None

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(self.num_images, self.batch_size)

    @property
    def num_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def initial_state(self) -> TrainState:
        """Returns the state before the first step."""
        initialise = jax.jit(functools.partial(init_state, self.task))
        return initialise(np.uint32(self.seed), self.start, self.constants)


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
        seconds_waited: The time since then in which the devices stood idle for lack of a batch.
    """

    step: int
    state: TrainState
    metrics: list[dict[str, float]]
    request: Request
    seconds_waited: float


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
    in_flight: collections.deque[tuple[Metrics, int]] = collections.deque()
    with keeping_freed_memory(), contextlib.closing(batches(taken)) as stream:
        while taken < num_steps:
            epoch_end = (taken // steps_per_epoch + 1) * steps_per_epoch
            agreed, finished, waited = Request.CONTINUE, [], 0.0
            while (more := taken < epoch_end and not agreed) or in_flight:
                if more:
                    asked = time.perf_counter()
                    batch = next(stream)
                    if not in_flight or _is_done(in_flight[-1][0]):
                        waited += time.perf_counter() - asked
                    state, metrics = step(state, batch, flags[request()])
                    _check_means(metrics, batch.steps_shape)
                    in_flight.append((metrics, taken + 1))
                    taken += math.prod(batch.steps_shape)
                if not more or len(in_flight) > _DISPATCHES_IN_FLIGHT:
                    for values in _read(*in_flight.popleft()):
                        agreed = max(agreed, Request(int(values.pop("request"))))
                        finished.append(values)
                        on_step()
            yield Pause(taken, state, finished, agreed, waited)


def _is_done(metrics: dict[str, Any]) -> bool:
    return metrics["loss"].is_ready()


def _check_means(metrics: Metrics, shape: tuple[int, ...]) -> None:
    for name, value in metrics.items():
        if value.shape != shape:
            raise UsageError(f"A loss may log only batch means, and {name!r} is an array.")


def _read(metrics: Metrics, first_step: int) -> list[dict[str, float]]:
    columns = [np.asarray(value, float).ravel().tolist() for value in metrics.values()]
    rows = [dict(zip(metrics, row, strict=True)) for row in zip(*columns, strict=True)]
    for step, row in enumerate(rows, first_step):
        if not math.isfinite(row["loss"]):
            raise diverged(step)
    return rows


def diverged(step: int) -> UsageError:
    """Returns the error for a loss or a weight that is no longer finite."""
    return UsageError(
        f"Training diverged at step {step}; the last good checkpoint is kept. "
        "Lower this stage's learning_rate, or raise its warmup."
    )
