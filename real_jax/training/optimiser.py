"""SGD with momentum, and its learning-rate schedules."""

import dataclasses
from typing import Any

import optax

_MOMENTUM = 0.9
_LARGE_BATCH_WARMUP = 0.05


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast a stage trains.

    Attributes:
        epochs: Passes over the base images.
        batch_size: Over all devices.
        learning_rate: The peak at `reference_batch_size`; it scales with `batch_size`.
        reference_batch_size: A batch above it warms up for at least 5% of the steps.
        weight_decay: An L2 penalty on every parameter.
        milestones: The shares of the steps after which the rate drops tenfold; if none, cosine.
        warmup: The share of the steps over which the rate rises from 0.
        constant_predictor_rate: Whether SimSiam's predictor is exempt from the decay.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    reference_batch_size: int
    weight_decay: float
    milestones: tuple[float, ...] = ()
    warmup: float = 0.0
    constant_predictor_rate: bool = False


def learning_rate(schedule: Schedule, num_steps: int, *, decay: bool = True) -> optax.Schedule:
    scale = schedule.batch_size / schedule.reference_batch_size
    peak = schedule.learning_rate * scale
    warmup = int(num_steps * max(schedule.warmup, _LARGE_BATCH_WARMUP if scale > 1 else 0))
    if not decay:
        later = optax.constant_schedule(peak)
    elif schedule.milestones:
        drops = {round(share * num_steps) - warmup: 0.1 for share in schedule.milestones}
        later = optax.piecewise_constant_schedule(peak, drops)
    else:
        later = optax.cosine_decay_schedule(peak, max(1, num_steps - warmup))
    if warmup == 0:
        return later
    return optax.join_schedules([optax.linear_schedule(0, peak, warmup), later], [warmup])


def sgd(schedule: Schedule, num_steps: int) -> optax.GradientTransformation:
    def descent(decay: bool) -> optax.GradientTransformation:
        return optax.sgd(learning_rate(schedule, num_steps, decay=decay), _MOMENTUM)

    def groups(params: dict[str, Any]) -> dict[str, str]:
        exempt = schedule.constant_predictor_rate
        return {
            n: "constant" if exempt and n.startswith("predictor") else "decayed" for n in params
        }

    return optax.chain(
        optax.add_decayed_weights(schedule.weight_decay),
        optax.partition({"decayed": descent(True), "constant": descent(False)}, groups),
    )
