"""What a stage's result depends on: its settings, and the code that trains it."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

import real_jax
from real_jax.data.augment.views import Augmentation
from real_jax.data.loading.batches import Batch
from real_jax.experiment.config.stages import LOSSES
from real_jax.experiment.workdir import user_code
from real_jax.experiment.workdir.stage_folders import Code
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.support import devices
from real_jax.training.stage import Stage
from real_jax.training.step import backbone_variables, device_step, init_state

# Raise it with any change to the weights that a built-in stage ends with. A test guards that.
VERSION = 1

_TRAINING_CODE = ("training", "models", "data/augment", "data/images", "data/loading")


def settings_of(stage: Stage, backbone: Backbone) -> dict[str, Any]:
    """Returns the stage as plain values.

    An option at its default is left out, so that a later release's options change no key.
    """
    architecture = dict(backbone.architecture)
    module = backbones.module_class(architecture.pop("kind"))
    settings = {
        "backbone": _describe(functools.partial(module, **architecture)),
        **{part: _describe(getattr(stage, part)) for part in ("network", "loss", "optimiser")},
        **{part: _fields(getattr(stage, part)) for part in ("schedule", "crops", "augmentation")},
        "preprocessing": _fields(backbone.preprocessing),
        "trainable": stage.trainable,
    }
    # Only a part of the user's own has other values, and `code_of` covers those.
    return json.loads(json.dumps(settings, default=lambda value: type(value).__name__))


def code_of(stage: Stage, backbone: Backbone, num_classes: int) -> Code:
    """Identifies the code that would train the stage now."""
    module = backbones.module_class(backbone.architecture["kind"])
    parts = [_unwrap(part) for part in (module, stage.network, stage.loss, stage.optimiser)]
    other_losses = frozenset(name for name, loss in LOSSES.items() if loss not in parts)
    return Code(
        version=VERSION,
        release=real_jax.__version__,
        source=_own_digest(other_losses),
        program="" if all(map(_is_built_in, parts)) else _program_of(stage, backbone, num_classes),
    )


@functools.cache
def _own_digest(without: frozenset[str]) -> str:
    return user_code.own_digest(*_TRAINING_CODE, without=without)


def _program_of(stage: Stage, backbone: Backbone, num_classes: int) -> str:
    """Traces a step in float32 on one device, so that it is the same on any machine."""
    module = backbones.build(backbone.architecture)
    task = stage.task(module, backbone.preprocessing, num_classes, num_steps=100)
    task = dataclasses.replace(task, augmentation=Augmentation(flip=False))
    side, count = task.preprocessing.size, stage.schedule.batch_size
    images = jax.ShapeDtypeStruct((1, count, stage.crops.views, side, side, 3), np.uint8)
    batch = Batch(images, jax.ShapeDtypeStruct((1, count), np.int32), None)  # type: ignore[arg-type]

    def first_step(batch: Batch, request: jax.Array) -> Any:
        state = init_state(task, 0)
        return device_step(
            task, state._replace(constants=backbone_variables(state)), batch, request
        )

    on_one_device = jax.vmap(first_step, axis_name=devices.AXIS)
    return user_code.program_digest(on_one_device, batch, np.zeros(1, np.int32))


def _is_built_in(part: Any) -> bool:
    return part.__module__.partition(".")[0] == "real_jax"


def _unwrap(function: Any) -> Any:
    return _unwrap(function.func) if isinstance(function, functools.partial) else function


def _describe(function: Any) -> dict[str, Any]:
    plain, options = _unwrap(function), getattr(function, "keywords", {})
    name = getattr(plain, "__qualname__", type(plain).__qualname__)
    if _is_built_in(plain):
        return {"name": name, "options": _without_defaults(plain, options)}
    return {"name": f"{plain.__module__}:{name}", "options": options}


def _fields(value: Any) -> dict[str, Any]:
    return _without_defaults(type(value), vars(value))


def _without_defaults(function: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    defaults: Any = {name: parameter.default for name, parameter in parameters.items()}
    return {k: v for k, v in options.items() if not np.array_equal(v, defaults.get(k))}
