"""The config, turned into the plain arguments that each training stage takes."""

import dataclasses
import functools
import inspect
from typing import Any

import flax.linen as nn
from ml_collections import ConfigDict

from real_jax.data.augment.crops import Crops
from real_jax.data.augment.views import Augmentation
from real_jax.data.loading.batches import steps_per_epoch
from real_jax.experiment.workdir.source_digest import source_digest
from real_jax.models import backbone as backbones
from real_jax.models.networks import Classifier, SimSiam
from real_jax.models.preprocessing import Preprocessing
from real_jax.support import devices, plugins
from real_jax.support.errors import UsageError
from real_jax.training import losses
from real_jax.training.optimiser import Schedule, sgd
from real_jax.training.step import Task

LOSSES = {"supervised": losses.supervised, "simsiam": losses.simsiam, "red": losses.red}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """One training stage.

    Attributes:
        name: "supervised", "simsiam" or "red".
        task: What its step does.
        crops: How its views are cut.
        schedule: How long and how fast it trains.
        steps_per_epoch: Over the base images.
        seed: For its weights, batches and augmentation.
        settings: The part of the config that its result depends on.
        source: The digest of its loss's and model's code.
    """

    name: str
    task: Task
    crops: Crops
    schedule: Schedule
    steps_per_epoch: int
    seed: int
    settings: dict[str, Any]
    source: str

    @property
    def num_steps(self) -> int:
        return self.schedule.epochs * self.steps_per_epoch


def architecture_of(config: ConfigDict) -> dict[str, Any]:
    """The keys of `config.backbone` that its kind of module has as attributes."""
    module = backbones.module_class(config.backbone.kind)
    attributes = {"kind", *(field.name for field in dataclasses.fields(module))}
    return {key: value for key, value in config.backbone.items() if key in attributes}


def preprocessing_of(config: ConfigDict) -> Preprocessing:
    data = config.data
    return Preprocessing(data.image_size, data.resize, data.mean, data.std)


def recipe_of(config: ConfigDict, name: str, num_classes: int, num_images: int) -> Recipe:
    stage, dtype = config[name], devices.compute_dtype()
    backbone = backbones.build(architecture_of(config), dtype)
    network: nn.Module
    if name == "simsiam":
        network = SimSiam(backbone, stage.width, stage.projector_layers, dtype)
        crops = Crops(views=2, min_area=stage.min_area)
        augmentation = Augmentation(config.data.flip, colour=True, blur=stage.blur)
    else:
        network = Classifier(backbone, num_classes)
        crops = Crops(min_area=config.supervised.min_area, shift=config.supervised.shift)
        augmentation = Augmentation(config.data.flip, trivial=config.supervised.trivial_augment)

    loss = plugins.resolve("loss", stage.loss, LOSSES)
    parameters = inspect.signature(loss).parameters
    if ("teacher" in parameters) != (name == "red"):
        must = "must" if name == "red" else "cannot"
        raise UsageError(f"{name}.loss {must} take a keyword argument teacher.")
    options = {key: stage[key] for key in parameters if key in stage}
    schedule = Schedule(
        **{f.name: stage[f.name] for f in dataclasses.fields(Schedule) if f.name in stage}
    )
    steps = steps_per_epoch(num_images, schedule.batch_size)
    optimiser = sgd(schedule, schedule.epochs * steps)
    preprocessing = preprocessing_of(config)
    task = Task(network, functools.partial(loss, **options), optimiser, augmentation, preprocessing)
    settings = {
        "seed": config.seed,
        "stage": stage.to_dict(),
        "architecture": architecture_of(config),
        "preprocessing": dataclasses.asdict(preprocessing),
        "crops": dataclasses.asdict(crops),
        "augmentation": dataclasses.asdict(augmentation),
    }
    seed = config.seed * len(LOSSES) + list(LOSSES).index(name)
    source = source_digest(loss, type(network), type(backbone))
    return Recipe(name, task, crops, schedule, steps, seed, settings, source)
