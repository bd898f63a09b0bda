"""A training stage as a value, and the task that it describes."""

import dataclasses
import functools
import inspect
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax

from real_jax.data.augment.crops import Crops
from real_jax.data.augment.views import Augmentation
from real_jax.models.networks import pooled
from real_jax.models.preprocessing import Preprocessing
from real_jax.training import optimiser
from real_jax.training.losses import Metrics
from real_jax.training.optimiser import Optimiser, Schedule
from real_jax.training.step import Task

# Stored workdirs were trained with these, so they never change. Any other name is hashed.
_SEED_OFFSETS = {"supervised": 0, "simsiam": 1, "red": 2}


@dataclasses.dataclass(frozen=True)
class Stage:
    """One training of the backbone on the base classes.

    Attributes:
        name: What other stages, `analytic.backbone` and the workdir call it.
        network: A Flax module around the backbone. It is given `backbone`, and `num_classes` and
            `dtype` if it has them.
        loss: `loss(network, views, labels)` returns the loss and a dict of means to log. If it has
            the keyword arguments, it is also given a random `key` and the `teacher`.
        schedule: How long and how fast it trains.
        crops: How its views are cut.
        augmentation: How they are then distorted.
        optimiser: Makes an optax optimiser from a learning rate.
        start: The stage whose backbone it starts from. If empty, it starts from the pretrained
            weights if there are any, and else from random ones.
        teacher: The stage whose frozen backbone the loss can call.
        trainable: A regular expression. Only parameters whose path contains a match are trained.
        weights: If set, nothing is trained: this workdir or file holds the stage's result.
        probed: Whether its nearest-neighbour accuracy is logged, which suits a loss without labels.
    """

    name: str
    network: Callable[..., nn.Module]
    loss: Callable[..., tuple[jax.Array, Metrics]]
    schedule: Schedule
    crops: Crops = dataclasses.field(default_factory=Crops)
    augmentation: Augmentation = dataclasses.field(default_factory=Augmentation)
    optimiser: Optimiser = optimiser.sgd
    start: str = ""
    teacher: str = ""
    trainable: str = ""
    weights: str = ""
    probed: bool = False

    def seed(self, run_seed: int) -> int:
        """Returns the stage's own seed, which no other stage has a part in."""
        offset = _SEED_OFFSETS.get(self.name, zlib.crc32(self.name.encode()))
        return (len(_SEED_OFFSETS) * run_seed + offset) % 2**32

    def task(
        self, backbone: nn.Module, preprocessing: Preprocessing, num_classes: int, num_steps: int
    ) -> Task:
        """Returns what a step does. Its constants are the variables of the teacher, if any."""

        def loss(
            network: nn.Module, views: jax.Array, labels: jax.Array, key: jax.Array, constants: Any
        ) -> tuple[jax.Array, Metrics]:
            def teacher(images: jax.Array) -> jax.Array:
                stages: Any = backbone.apply(constants, images, False)
                return pooled(stages)

            return with_options(self.loss, {"key": key, "teacher": teacher})(network, views, labels)

        given = {"num_classes": num_classes, "dtype": backbone.dtype}
        return Task(
            with_options(self.network, given)(backbone=backbone),
            loss,
            optimiser.build(self.optimiser, self.schedule, num_steps),
            self.augmentation,
            dataclasses.replace(preprocessing, size=self.crops.size or preprocessing.size),
            self.trainable,
        )


def with_options(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """Binds those of the options that the function has a parameter for."""
    parameters = inspect.signature(function).parameters
    return functools.partial(function, **{k: v for k, v in options.items() if k in parameters})
