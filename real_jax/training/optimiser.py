"""A stage's optimiser, and its learning-rate schedule."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import optax

Optimiser = Callable[..., optax.GradientTransformation]  # From a rate, as optax's own are.

_LARGE_BATCH_WARMUP = 0.05
_SGD_DECAY = 5e-4


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast a stage trains.

    Attributes:
        epochs: Passes over the base images.
        batch_size: Over all devices.
        learning_rate: The peak at `reference_batch_size`; it scales with `batch_size`.
        reference_batch_size: A batch above it warms up for at least 5% of the steps.
        weight_decay: The optimiser's own if it has one, and else an L2 penalty on every parameter.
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
    """Returns the rate at each step. Without `decay`, it stays at its peak."""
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


def sgd(learning_rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Returns the paper's optimiser: SGD with a momentum of 0.9."""
    return optax.sgd(learning_rate, momentum=0.9)


def muon(
    learning_rate: optax.ScalarOrSchedule, weight_decay: float
) -> optax.GradientTransformation:
    """Returns Muon for the convolutions after the first, and SGD for every other parameter.

    Muon (Jordan et al., 2024) makes each kernel's update nearly orthogonal. Its weight decay is
    decoupled, as AdamW's is.
    """

    def groups(params: Any) -> Any:
        return jax.tree.map(lambda p: "muon" if p.ndim == 4 and p.shape[2] > 3 else "sgd", params)

    def as_matrices(kernels: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers((0, 1, 2), 3), kernels)

    orthogonal = optax.chain(
        optax.contrib.scale_by_muon(ns_steps=3, beta=0.9, weight_dimension_numbers=as_matrices),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(learning_rate),
    )
    plain = optax.chain(
        optax.add_decayed_weights(_SGD_DECAY), optax.sgd(learning_rate, 0.9, nesterov=True)
    )
    return optax.partition({"muon": orthogonal, "sgd": plain}, groups)


def build(method: Optimiser, schedule: Schedule, num_steps: int) -> optax.GradientTransformation:
    """Returns the optimiser that `method` makes, with this schedule's rate and weight decay."""
    has_own_decay = "weight_decay" in inspect.signature(method).parameters
    options = {"weight_decay": schedule.weight_decay} if has_own_decay else {}

    def descent(decay: bool) -> optax.GradientTransformation:
        return method(learning_rate(schedule, num_steps, decay=decay), **options)

    def groups(params: dict[str, Any]) -> dict[str, str]:
        exempt = schedule.constant_predictor_rate
        return {
            n: "constant" if exempt and n.startswith("predictor") else "decayed" for n in params
        }

    return optax.chain(
        optax.add_decayed_weights(0.0 if has_own_decay else schedule.weight_decay),
        optax.partition({"decayed": descent(True), "constant": descent(False)}, groups),
    )
