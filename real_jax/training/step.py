"""The one builder of train steps."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import traverse_util
from jax import lax

from real_jax.cpu.layers import fast_layers
from real_jax.data.augment.views import Augmentation, augment
from real_jax.data.loading.batches import Batch
from real_jax.models.preprocessing import Preprocessing
from real_jax.support import collectives, devices
from real_jax.support.errors import UsageError
from real_jax.training.losses import Metrics


class TrainState(NamedTuple):
    """Everything that a step reads, other than its batch.

    Attributes:
        step: The number of steps taken.
        key: The raw key that, folded with the step, makes every random draw.
        params: The network's parameters.
        batch_stats: Its BatchNorm statistics.
        optimiser: Optax's state.
        constants: Any arrays that the loss reads. No step changes them, and no checkpoint has them.
    """

    step: jax.Array
    key: jax.Array
    params: chex.ArrayTree
    batch_stats: chex.ArrayTree
    optimiser: optax.OptState
    constants: Any = None


@dataclasses.dataclass(frozen=True)
class Task:
    """What is trained, and how.

    Attributes:
        network: It is called as `network(images, train)`.
        loss: `loss(network, views, labels, key, constants)` returns the loss and the means to log.
            It gets the network bound to its variables, and one device's share of the batch.
        optimiser: For the trainable parameters.
        augmentation: What follows the crop.
        preprocessing: Its `size` is the side of the views.
        trainable: A regular expression. Only parameters whose path contains a match are trained.
    """

    network: nn.Module
    loss: Callable[..., tuple[jax.Array, Metrics]]
    optimiser: optax.GradientTransformation
    augmentation: Augmentation
    preprocessing: Preprocessing
    trainable: str = ""


Step = Callable[[TrainState, Batch, jax.Array], tuple[TrainState, Metrics]]


def init_state(
    task: Task, seed: Any, start: Mapping[str, Any] | None = None, constants: Any = None
) -> TrainState:
    """Returns a fresh state. The variables in `start` replace the random ones at their paths."""
    init_key, step_key = jax.random.split(jax.random.key(seed))
    image = jnp.zeros((1, task.preprocessing.size, task.preprocessing.size, 3))
    variables = _overlay(task.network.init(init_key, image, train=False), start or {})
    params, batch_stats = variables["params"], variables.get("batch_stats", {})
    optimiser = task.optimiser.init(_trainable(task, params))
    key = jax.random.key_data(step_key)
    return TrainState(jnp.int32(0), key, params, batch_stats, optimiser, constants)


def backbone_variables(state: TrainState) -> dict[str, Any]:
    """Returns the variables of the network's submodule `backbone`."""
    collections = {"params": state.params, "batch_stats": state.batch_stats}
    return {name: tree["backbone"] for name, tree in collections.items() if "backbone" in tree}


def build_step(task: Task) -> Step:
    """Returns `step(state, batch, request)`, which runs on all devices and consumes the state.

    Each device passes a `request`, and the largest comes back among the metrics: that is how
    hosts agree on when to save or stop. A batch of several steps gives metrics of shape [steps].
    """

    def on_device(state: TrainState, batch: Batch, request: jax.Array) -> Any:
        step = functools.partial(device_step, task, request=request)
        with fast_layers():
            return step(state, batch) if batch.labels.ndim == 1 else lax.scan(step, state, batch)

    return devices.parallel(on_device, (None, 0, 0), donate=(0,))


def device_step(
    task: Task, state: TrainState, batch: Batch, request: jax.Array
) -> tuple[TrainState, Metrics]:
    """Takes one step on one device's share of the batch."""
    step_key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
    views = _views(task, step_key, batch)
    # The views' keys are numbered upwards from 0, so the devices' are numbered downwards from -1.
    device_key = jax.random.fold_in(step_key, ~lax.axis_index(devices.AXIS).astype(jnp.uint32))
    loss_key, network_key = jax.random.split(device_key)

    def objective(trained: Any) -> tuple[jax.Array, Any]:
        variables = {"params": _overlay(state.params, trained), "batch_stats": state.batch_stats}
        apply = nn.apply(task.loss, task.network, mutable=["batch_stats"])
        (value, metrics), changed = apply(  # Flax draws every stream, as "dropout", from this key.
            variables, views, batch.labels, loss_key, state.constants, rngs=network_key
        )
        return value, ({"loss": value, **metrics}, changed["batch_stats"])

    trained = _trainable(task, state.params)
    gradients, (metrics, batch_stats) = jax.grad(objective, has_aux=True)(trained)
    # The statistics too: a backbone of the user's own may not synchronise them.
    gradients, metrics, batch_stats = lax.pmean((gradients, metrics, batch_stats), devices.AXIS)
    updates, optimiser = task.optimiser.update(gradients, state.optimiser, trained)
    state = state._replace(
        step=state.step + 1,
        params=_overlay(state.params, optax.apply_updates(trained, updates)),
        batch_stats=batch_stats,
        optimiser=optimiser,
    )
    return state, {**metrics, "request": lax.pmax(request, devices.AXIS)}


def _views(task: Task, step_key: jax.Array, batch: Batch) -> jax.Array:
    """Keys follow the place in the global batch, so the number of devices does not matter."""

    def augment_one(place: jax.Array, image: jax.Array, boxes: jax.Array | None) -> jax.Array:
        key = jax.random.fold_in(step_key, place)
        return augment(key, image, boxes, task.augmentation, task.preprocessing)

    places = collectives.places(len(batch.labels))
    return jax.vmap(augment_one, out_axes=1)(places, batch.images, batch.boxes)


def _trainable(task: Task, params: Any) -> dict[str, Any]:
    flat = traverse_util.flatten_dict(params)
    chosen = {path: v for path, v in flat.items() if re.search(task.trainable, "/".join(path))}
    if not chosen:
        raise UsageError(f"No parameter's path matches {task.trainable!r}, so none would train.")
    return traverse_util.unflatten_dict(chosen)


def _overlay(tree: Any, replacements: Any) -> dict[str, Any]:
    flat = traverse_util.flatten_dict(tree) | traverse_util.flatten_dict(replacements)
    return traverse_util.unflatten_dict(flat)
