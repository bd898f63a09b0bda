"""The one builder of train steps."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax

from real_jax.data.augment.views import Augmentation, augment
from real_jax.data.loading.batches import Batch
from real_jax.models.networks import pooled
from real_jax.models.preprocessing import Preprocessing
from real_jax.support import devices
from real_jax.training.losses import Metrics


class TrainState(NamedTuple):
    """Everything that a step reads, other than its batch.

    Attributes:
        step: The number of steps taken.
        key: The raw key that, folded with the step, draws the augmentation.
        params: The network's parameters.
        batch_stats: Its BatchNorm statistics.
        optimiser: Optax's state.
        teacher: The frozen teacher's variables; None outside RED.
    """

    step: jax.Array
    key: jax.Array
    params: chex.ArrayTree
    batch_stats: chex.ArrayTree
    optimiser: optax.OptState
    teacher: Any


@dataclasses.dataclass(frozen=True)
class Task:
    """What is trained, and how. The teacher, if any, has the architecture of `network.backbone`."""

    network: nn.Module
    loss: Callable[..., tuple[jax.Array, Metrics]]
    optimiser: optax.GradientTransformation
    augmentation: Augmentation
    preprocessing: Preprocessing


Step = Callable[[TrainState, Batch, jax.Array], tuple[TrainState, Metrics]]


def init_state(task: Task, seed: int, backbone: Any = None, teacher: Any = None) -> TrainState:
    """A fresh state; `backbone` gives variables to start the backbone from."""
    init_key, step_key = jax.random.split(jax.random.key(seed))
    image = jnp.zeros((1, task.preprocessing.size, task.preprocessing.size, 3))
    variables = task.network.init(init_key, image, train=False)
    for collection, values in (backbone or {}).items():
        variables[collection]["backbone"] = values
    params, batch_stats = variables["params"], variables.get("batch_stats", {})
    key = jax.random.key_data(step_key)
    return TrainState(jnp.int32(0), key, params, batch_stats, task.optimiser.init(params), teacher)


def backbone_variables(state: TrainState) -> dict[str, Any]:
    collections = {"params": state.params, "batch_stats": state.batch_stats}
    return {name: tree["backbone"] for name, tree in collections.items() if "backbone" in tree}


def build_step(task: Task) -> Step:
    """`step(state, batch, request)` on all devices; it consumes the state passed in.

    Each device passes a `request`, and the largest comes back among the metrics: that is how
    hosts agree on when to save or stop.
    """
    return devices.parallel(functools.partial(device_step, task), (None, 0, 0), donate=(0,))


def device_step(
    task: Task, state: TrainState, batch: Batch, request: jax.Array
) -> tuple[TrainState, Metrics]:
    views = _views(task, state, batch)
    loss = task.loss
    if state.teacher is not None:
        teacher = task.network.backbone
        loss = functools.partial(
            loss, teacher=lambda images: pooled(teacher.apply(state.teacher, images, False))
        )

    def objective(params: Any) -> tuple[jax.Array, Any]:
        variables = {"params": params, "batch_stats": state.batch_stats}
        apply = nn.apply(loss, task.network, mutable=["batch_stats"])
        (value, metrics), changed = apply(variables, views, batch.labels)
        return value, ({"loss": value, **metrics}, changed["batch_stats"])

    gradients, (metrics, batch_stats) = jax.grad(objective, has_aux=True)(state.params)
    # The statistics too: a backbone of the user's own may not synchronise them.
    gradients, metrics, batch_stats = lax.pmean((gradients, metrics, batch_stats), devices.AXIS)
    updates, optimiser = task.optimiser.update(gradients, state.optimiser, state.params)
    state = state._replace(
        step=state.step + 1,
        params=optax.apply_updates(state.params, updates),
        batch_stats=batch_stats,
        optimiser=optimiser,
    )
    return state, {**metrics, "request": lax.pmax(request, devices.AXIS)}


def _views(task: Task, state: TrainState, batch: Batch) -> jax.Array:
    """Keys follow the place in the global batch, so the number of devices does not matter."""
    count = len(batch.labels)
    places = lax.axis_index(devices.AXIS) * count + jnp.arange(count)
    step_key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)

    def augment_one(place: jax.Array, image: jax.Array, boxes: jax.Array | None) -> jax.Array:
        key = jax.random.fold_in(step_key, place)
        return augment(key, image, boxes, task.augmentation, task.preprocessing)

    return jax.vmap(augment_one, out_axes=1)(places, batch.images, batch.boxes)
