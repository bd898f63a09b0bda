"""From base images to a frozen backbone: the two streams, then RED."""

import dataclasses
import functools
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from real_jax.data.dataset import Split
from real_jax.data.protocol import Curriculum
from real_jax.experiment.config import recipes
from real_jax.experiment.config.checks import check_training, stages_needed
from real_jax.experiment.config.loaders import batches_for
from real_jax.experiment.config.recipes import Recipe
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.streams.running import Monitor, Trained, run_stage
from real_jax.experiment.workdir.folders import Edited, StageFolder, find_stage
from real_jax.features.extraction import Extractor, Pooling
from real_jax.incremental import metrics
from real_jax.models.backbone import Backbone
from real_jax.support import devices

_MONITORED_IMAGES = 5000


@dataclasses.dataclass(frozen=True)
class Frozen:
    """The backbone of the analytic stage, and the folder and epochs of each stage behind it."""

    backbones: tuple[Backbone, ...]
    stages: dict[str, dict[str, Any]]


def freeze_backbones(
    config: ConfigDict,
    workdir: epath.Path,
    curriculum: Curriculum,
    edited: Edited,
    interruptions: Interruptions,
) -> Frozen:
    """Trains or loads the backbones whose features the phases read."""
    check_training(config, curriculum.num_base)
    if config.backbone.pretrained:
        from real_jax.models.pretrained import loading  # Only it needs the hub's client.

        backbone = loading.load(config.backbone.pretrained, config.backbone.pretrained_size)
        return Frozen((backbone,), stages={})
    planned = plan_stages(config, curriculum, workdir, edited)
    with interruptions.listening():
        return train_backbone(config, curriculum, planned, interruptions)


def plan_stages(
    config: ConfigDict, curriculum: Curriculum, workdir: epath.Path, edited: Edited
) -> list[tuple[Recipe, StageFolder]]:
    base = curriculum.base(curriculum.train)
    planned: list[tuple[Recipe, StageFolder]] = []
    for name in stages_needed(config):
        recipe = recipes.recipe_of(config, name, curriculum.num_base, len(base))
        settings = {**recipe.settings, "images": base.fingerprint()}
        if name == "red":
            settings["streams"] = [folder.path.name for _, folder in planned]
        planned.append((recipe, find_stage(workdir, name, settings, recipe.source, edited)))
    return planned


def untrained_backbone(config: ConfigDict) -> Backbone:
    """Without variables."""
    return Backbone(recipes.architecture_of(config), recipes.preprocessing_of(config), {})


def train_backbone(
    config: ConfigDict,
    curriculum: Curriculum,
    planned: list[tuple[Recipe, StageFolder]],
    interruptions: Interruptions,
) -> Frozen:
    backbone, base = untrained_backbone(config), curriculum.base(curriculum.train)
    batches = batches_for(config, base, backbone.preprocessing)
    trained: dict[str, Trained] = {}
    for recipe, folder in planned:
        extras: dict[str, Any] = {}
        if recipe.name == "simsiam":
            extras = {
                "monitor": _neighbour_monitor(backbone, base, curriculum.base(curriculum.test))
            }
        elif recipe.name == "red":
            extras = {
                "backbone": trained["simsiam"].variables,
                "teacher": trained["supervised"].variables,
            }
        make_batches = functools.partial(
            batches, recipe.crops, recipe.schedule.batch_size, recipe.seed
        )
        trained[recipe.name] = run_stage(recipe, folder, make_batches, interruptions, **extras)
    stages = {r.name: {"folder": f.path.name, "epochs": trained[r.name].epochs} for r, f in planned}
    variables = trained[config.analytic.backbone].variables
    return Frozen((dataclasses.replace(backbone, variables=variables),), stages)


def _neighbour_monitor(backbone: Backbone, bank: Split, queries: Split) -> Monitor:
    """Its figure is logged, and steers nothing."""
    extractor = Extractor(backbone, Pooling(), devices.compute_dtype())
    bank, queries = (
        split.take(np.arange(0, len(split), -(-len(split) // _MONITORED_IMAGES)))
        for split in (bank, queries)
    )

    def monitor(variables: Any) -> dict[str, float]:
        known, asked = (extractor.of_split(variables, split) for split in (bank, queries))
        return {
            "knn_top1": metrics.nearest_neighbour_top1(known, bank.labels, asked, queries.labels)
        }

    return monitor
