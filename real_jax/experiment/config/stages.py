"""The paper's pipeline as values: two streams, then RED. `config.stages` may name another."""

import dataclasses
import inspect
import math
from typing import Any

import optax
from ml_collections import ConfigDict

from real_jax.data.augment.crops import Crops
from real_jax.data.augment.views import Augmentation
from real_jax.models.networks import Classifier, SimSiam
from real_jax.support import plugins
from real_jax.support.errors import UsageError
from real_jax.training import losses, optimiser
from real_jax.training.optimiser import Schedule
from real_jax.training.stage import Stage, with_options

LOSSES = {name: getattr(losses, name) for name in ("supervised", "simsiam", "contrastive", "red")}
OPTIMISERS = {
    **{
        name: function
        for name, function in vars(optax).items()
        if inspect.isfunction(function)
        and [*inspect.signature(function).parameters][:1] == ["learning_rate"]
    },
    "sgd": optimiser.sgd,
    "muon": optimiser.muon,
}


def real_stages(config: ConfigDict) -> list[Stage]:
    """Returns REAL's three stages, or for a pretrained backbone the one that can adapt it."""
    supervised, simsiam, red = config.supervised, config.simsiam, config.red
    mild_crops = Crops(min_area=supervised.min_area, shift=supervised.shift)
    mild = Augmentation(config.data.flip, trivial=supervised.trivial_augment)
    from_scratch = [
        Stage(
            "supervised",
            network=Classifier,
            crops=dataclasses.replace(mild_crops, size=supervised.view_size),
            augmentation=mild,
            weights=supervised.weights,
            **training_of(supervised),
        ),
        Stage(
            "simsiam",
            network=with_options(SimSiam, simsiam),
            crops=Crops(
                simsiam.views, simsiam.min_area, max_area=simsiam.max_area, size=simsiam.view_size
            ),
            augmentation=Augmentation(config.data.flip, colour=True, blur=simsiam.blur),
            weights=simsiam.weights,
            probed=True,
            **training_of(simsiam),
        ),
        Stage(
            "red",
            network=Classifier,
            crops=dataclasses.replace(mild_crops, size=red.view_size),
            augmentation=mild,
            start="" if red.start == "random" else red.start,
            teacher="supervised",
            **training_of(red),
        ),
    ]
    adapt = Stage(
        "adapt",
        network=Classifier,
        crops=dataclasses.replace(mild_crops, size=config.adapt.view_size),
        augmentation=mild,
        trainable="adapter|^head/",
        **training_of(config.adapt),
    )
    return [adapt] if config.backbone.pretrained else from_scratch


def training_of(group: ConfigDict) -> dict[str, Any]:
    """Returns the `loss`, `schedule` and `optimiser` of a stage that has this group of keys."""
    loss = plugins.resolve("loss", group.loss, LOSSES)
    own_options = list(inspect.signature(loss).parameters)[3:]  # After network, views and labels.
    return {
        "loss": with_options(loss, {key: group[key] for key in own_options if key in group}),
        "schedule": with_options(Schedule, group)(),
        "optimiser": plugins.resolve("optimiser", group.optimiser, OPTIMISERS),
    }


def frozen_stages(config: ConfigDict) -> list[str]:
    """Returns the stages whose backbones the phases read. A pretrained one needs none."""
    names = config.analytic.backbone.split("+")
    is_default = {"supervised", "simsiam", "red"}.issuperset(names)
    return [] if config.backbone.pretrained and is_default else names


def stages_of(config: ConfigDict) -> list[Stage]:
    """Returns the stages that lead to the frozen backbones, in the order in which they run."""
    stages = _all_stages(config)
    names = [stage.name for stage in stages]
    needed = set(frozen_stages(config))
    if not needed <= set(names):
        raise UsageError(
            f"analytic.backbone must be one of {', '.join(names)}, or several joined by +, "
            f"not {config.analytic.backbone!r}."
        )
    for place, stage in reversed(list(enumerate(stages))):
        _check(stage, earlier=names[:place])
        if stage.name in needed and not stage.weights:
            needed |= {stage.start, stage.teacher}
    return [stage for stage in stages if stage.name in needed]


def _all_stages(config: ConfigDict) -> list[Stage]:
    return list(plugins.resolve("pipeline", config.stages, {"real": real_stages})(config))


def _check(stage: Stage, earlier: list[str]) -> None:
    if not stage.name.isidentifier() or stage.name in earlier:
        raise UsageError(f"Each stage needs a name of its own, of one word, not {stage.name!r}.")
    for role in ("start", "teacher"):
        if getattr(stage, role) not in ("", *earlier):
            raise UsageError(
                f"{stage.name}.{role} must be an earlier stage ({', '.join(earlier)}), "
                f"not {getattr(stage, role)!r}."
            )
    if ("teacher" in inspect.signature(stage.loss).parameters) != bool(stage.teacher):
        must = "must" if stage.teacher else "cannot"
        raise UsageError(f"{stage.name}.loss {must} take a keyword argument teacher.")


def common_batch_size(config: ConfigDict) -> int:
    """Returns the largest number that divides the batch size of every stage."""
    return math.gcd(*(stage.schedule.batch_size for stage in _all_stages(config)))


def epochs_at_equal_compute(config: ConfigDict) -> int:
    """Returns the supervised epochs that take as many operations as all of the config's stages.

    The cost of a view grows with its pixels. A training pass counts as three forward passes, and
    a teacher adds one.
    """

    def cost_of_an_epoch(stage: Stage) -> float:
        pixels = stage.crops.views * (stage.crops.size or config.data.image_size) ** 2
        return pixels * (3 + bool(stage.teacher))

    total = sum(stage.schedule.epochs * cost_of_an_epoch(stage) for stage in stages_of(config))
    return max(1, round(total / cost_of_an_epoch(real_stages(config)[0])))
