"""The learner that a config describes."""

import dataclasses
import math
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from real_jax.experiment.config import stages
from real_jax.features.branch import Pooling
from real_jax.incremental import catalogue
from real_jax.incremental.heads import Head
from real_jax.incremental.learner import Learner
from real_jax.models.backbone import Backbone
from real_jax.support import plugins
from real_jax.support.errors import UsageError
from real_jax.training.optimiser import Schedule
from real_jax.training.stage import Stage, with_options


def learner_name(config: ConfigDict) -> str:
    """Returns the name of the head if the method is the analytic one, and else the method's."""
    return config.analytic.head if config.method == "analytic" else config.method


def learner_class(config: ConfigDict) -> Any:
    """Returns the subclass of `Head` or of `Learner` that `learner_name` names."""
    what, base, built_in = (
        ("head", Head, catalogue.HEADS)
        if config.method == "analytic"
        else ("method", Learner, {"analytic": None, **catalogue.METHODS})
    )
    kind = plugins.resolve(what, learner_name(config), built_in)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UsageError(
            f"The {what} {learner_name(config)!r} must subclass {base.__module__}.{base.__name__}."
        )
    return kind


def pooling_of(config: ConfigDict) -> Pooling:
    """Returns how a frozen backbone's outputs become features."""
    return Pooling(config.analytic.grids, config.analytic.mirror)


def head_of(config: ConfigDict, buffer: np.ndarray) -> Head:
    """Returns the head. Each of its attributes takes the `analytic` key of the same name."""
    offered = {"seed": config.seed, "buffer": buffer, **config.analytic}
    return with_options(learner_class(config), offered)()


def method_of(config: ConfigDict, settings: dict[str, Any], backbone: Backbone) -> Learner:
    """Returns a learner that trains. Each of its attributes takes the setting of the same name."""
    offered = {"seed": config.seed, "backbone": backbone, "mirror": config.analytic.mirror}
    return with_options(learner_class(config), offered | settings)()


def method_group(config: ConfigDict) -> str:
    """Returns the name of the group that holds the method's keys."""
    return config.method if config.method in catalogue.METHODS else "learner"


def method_settings(config: ConfigDict, num_phases: int) -> dict[str, Any]:
    """Returns the keys of the method's group, with automatic numbers of epochs worked out."""
    settings = config[method_group(config)].to_dict()
    if settings["epochs"] is None:
        # Joint training sees all images in every phase, so its phases share two trainings' epochs.
        share = 2 / max(2, num_phases - 1) if config.method == "joint" else 1
        settings["epochs"] = math.ceil(share * config.supervised.epochs)
    if settings["base_epochs"] is None:
        settings["base_epochs"] = math.ceil(settings["epochs"] / 5)
    return settings


def training_of(config: ConfigDict, settings: dict[str, Any]) -> Stage:
    """Returns the supervised stream, at full size and with the method's schedule and optimiser."""
    supervised = stages.real_stages(config)[0]
    return dataclasses.replace(
        supervised,
        name=method_group(config),
        schedule=with_options(Schedule, settings)(),
        optimiser=plugins.resolve("optimiser", settings["optimiser"], stages.OPTIMISERS),
        crops=dataclasses.replace(supervised.crops, size=0),
        weights="",
    )
