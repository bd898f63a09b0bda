"""From base images to frozen backbones: each stage is found, loaded or trained, in order."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from real_jax.data.augment.crops import Crops
from real_jax.data.dataset import Split
from real_jax.data.loading.batches import Batches, steps_per_epoch
from real_jax.data.protocol import Curriculum
from real_jax.experiment.config.backbone import initial_backbone
from real_jax.experiment.config.loaders import batches_for
from real_jax.experiment.config.stages import frozen_stages, stages_of
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.streams import identity, outside_weights
from real_jax.experiment.streams.running import Probe, report_collapse, run_job
from real_jax.experiment.workdir.folders import Edited
from real_jax.experiment.workdir.stage_folders import StageFolder, Trained, find_stage
from real_jax.features.branch import Pooling
from real_jax.features.extraction import Extractor
from real_jax.incremental import metrics
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.support import devices
from real_jax.support.errors import UsageError
from real_jax.support.progress import log
from real_jax.training.loop import Job
from real_jax.training.stage import Stage
from real_jax.training.step import TrainState, backbone_variables

_PROBED_IMAGES = 5000


@dataclasses.dataclass(frozen=True)
class Frozen:
    """The backbones that the phases read, and what `results.json` says of each stage."""

    backbones: tuple[Backbone, ...]
    stages: dict[str, dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class BasePhase:
    """What all stages of a run share.

    Attributes:
        backbone: The architecture and preprocessing, and any pretrained weights.
        train: The first phase's training images, which are all that a stage may see.
        test: The scored images of those classes.
        num_classes: In the first phase.
        seed: The run's.
        batches: Makes the batches of `train` from crops, a batch size and a seed.
    """

    backbone: Backbone
    train: Split
    test: Split
    num_classes: int
    seed: int
    batches: Callable[[Crops, int, int], Batches]

    @classmethod
    def of(cls, config: ConfigDict, curriculum: Curriculum, backbone: Backbone) -> "BasePhase":
        """Returns the first phase of a curriculum, as a config's stages see it."""
        train = curriculum.train.take(curriculum.train_rows(0))
        test = curriculum.test.take(curriculum.test_rows(0))
        batches = batches_for(config, train, backbone.preprocessing)
        return cls(backbone, train, test, curriculum.classes_so_far[0], config.seed, batches)

    def job(self, stage: Stage, start: Any = None, teacher: Any = None) -> Job:
        """Returns a stage's training, given the backbone variables of its start and teacher."""
        schedule, seed, count = stage.schedule, stage.seed(self.seed), len(self.train)
        module = backbones.build(self.backbone.architecture, devices.compute_dtype())
        num_steps = schedule.epochs * steps_per_epoch(count, schedule.batch_size)
        start = start or self.backbone.variables
        return Job(
            stage.name,
            stage.task(module, self.backbone.preprocessing, self.num_classes, num_steps),
            self.batches(stage.crops, schedule.batch_size, seed),
            count,
            schedule.batch_size,
            schedule.epochs,
            seed,
            start={collection: {"backbone": tree} for collection, tree in start.items()},
            constants=teacher,
        )


def freeze_backbones(
    config: ConfigDict,
    workdir: epath.Path,
    curriculum: Curriculum,
    edited: Edited,
    interruptions: Interruptions,
) -> Frozen:
    """Trains or loads the backbones whose features the phases read."""
    stages, backbone = stages_of(config), initial_backbone(config)
    if not stages:
        return Frozen((backbone,), stages={})
    check_trainable(
        stages, curriculum.classes_so_far[0] if backbone.variables else curriculum.num_base
    )
    base = BasePhase.of(config, curriculum, backbone)
    variables = {s.name: outside_weights.load(s, backbone, curriculum) for s in stages if s.weights}
    records: dict[str, Any] = {
        s.name: {"weights": s.weights, "epochs": []} for s in stages if s.weights
    }
    planned = _find_folders(workdir, stages, base, variables, edited)
    with interruptions.listening():
        for stage, folder in planned:
            trained = _load_or_train(stage, folder, base, variables, interruptions)
            variables[stage.name] = trained.variables
            records[stage.name] = {
                "folder": folder.path.name,
                "epochs": trained.epochs,
                "cpu_seconds": trained.cpu_seconds,
            }
    frozen = (dataclasses.replace(backbone, variables=variables[n]) for n in frozen_stages(config))
    return Frozen(tuple(frozen), records)


def check_trainable(stages: list[Stage], num_classes: int) -> None:
    """Refuses stages that these base classes or this many devices cannot train."""
    count = jax.device_count()
    for name, size in ((s.name, s.schedule.batch_size) for s in stages if not s.weights):
        if num_classes < 2:
            raise UsageError(
                f"The base phase has {num_classes} classes, and training needs 2 or more. "
                "Change data.base_share, data.tasks or phases, or set backbone.pretrained."
            )
        if size % count or size < 2:
            raise UsageError(
                f"{name}.batch_size is {size}. It must be above 1 and a multiple of the {count} "
                f"devices: try --config.{name}.batch_size={max(2, -(-size // count) * count)}."
            )


def _find_folders(
    workdir: epath.Path, stages: list[Stage], base: BasePhase, given: dict[str, Any], edited: Edited
) -> list[tuple[Stage, StageFolder]]:
    """A stage is keyed by the folders, or the outside weights, that it builds on."""
    origins = {name: backbones.digest(variables) for name, variables in given.items()}
    pretrained = backbones.digest(base.backbone.variables) if base.backbone.variables else ""
    planned = []
    for stage in (stage for stage in stages if not stage.weights):
        settings = {
            **identity.settings_of(stage, base.backbone),
            "seed": base.seed,
            "images": base.train.fingerprint(),
            "start": origins.get(stage.start, pretrained),
            "teacher": origins.get(stage.teacher, ""),
        }
        code = identity.code_of(stage, base.backbone, base.num_classes)
        folder = find_stage(workdir, stage.name, settings, code, edited)
        origins[stage.name] = folder.path.name
        planned.append((stage, folder))
    return planned


def _load_or_train(
    stage: Stage,
    folder: StageFolder,
    base: BasePhase,
    earlier: dict[str, Any],
    interruptions: Interruptions,
) -> Trained:
    trained = folder.load()
    folder.record()
    if trained:
        log.info(f"{stage.name}: reusing {folder.path}")
    else:
        job = base.job(stage, earlier.get(stage.start), earlier.get(stage.teacher))
        probe = _neighbour_probe(base) if stage.probed else None
        state, history = run_job(job, folder.path, interruptions, probe)
        trained = Trained(backbone_variables(state), history.epochs, history.cpu_seconds)
        folder.save(trained)
    for means in trained.epochs[-1:]:
        report_collapse(stage.name, means)
    return trained


def _neighbour_probe(base: BasePhase) -> Probe:
    """Its figure is logged, and steers nothing."""
    extractor = Extractor(base.backbone, Pooling(), devices.compute_dtype())
    bank, queries = (
        split.take(np.arange(0, len(split), -(-len(split) // _PROBED_IMAGES)))
        for split in (base.train, base.test)
    )

    def probe(state: TrainState) -> dict[str, float]:
        variables = backbone_variables(state)
        known, asked = (extractor.of_split(variables, split) for split in (bank, queries))
        return {
            "knn_top1": metrics.nearest_neighbour_top1(known, bank.labels, asked, queries.labels)
        }

    return probe
