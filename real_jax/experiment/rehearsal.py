"""Trying every part of a run briefly, to find its mistakes and estimate its time and memory."""

import contextlib
import dataclasses
import datetime
import functools
import resource
import statistics
import sys
import time
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from real_jax.data.dataset import Split
from real_jax.data.protocol import Curriculum
from real_jax.experiment.config import checks, methods, override
from real_jax.experiment.config.backbone import initial_backbone
from real_jax.experiment.config.data import curriculum_of, open_dataset
from real_jax.experiment.config.stages import frozen_stages, stages_of
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.phases import preparation
from real_jax.experiment.phases.checks import check_learner
from real_jax.experiment.phases.running import run_phases
from real_jax.experiment.streams import outside_weights
from real_jax.experiment.streams.pipeline import BasePhase, check_trainable
from real_jax.experiment.workdir.checkpoints import Checkpoints, History
from real_jax.experiment.workdir.locking import locked
from real_jax.features.extraction import Extractor
from real_jax.models.backbone import Backbone
from real_jax.report.tables import Table
from real_jax.support import devices, files
from real_jax.support.progress import log
from real_jax.training import loop
from real_jax.training.step import backbone_variables, build_step

_SECONDS_TO_TIME = 4.0  # Long enough to use up the batches that were loaded while compiling.
_MOST_TIMED_PAUSES = 12
_IMAGES_A_PHASE = 256


class Estimate(NamedTuple):
    """A part of a run, its size in words, and its expected seconds if they can be told."""

    part: str
    size: str
    seconds: float | None


def rehearse(config: ConfigDict, workdir: epath.PathLike) -> Table:
    """Tries a config on its real data and devices, and returns the time and memory to expect.

    Each stage takes a few steps and writes and reads a checkpoint. Then some features are
    computed, and two phases are learned at full width. Only the data's index stays in the workdir.
    """
    log.info(f"devices: {devices.describe()}")
    checks.check_values(config)
    check_learner(config)
    workdir = files.locate(workdir)
    with locked(workdir):
        scratch = workdir / ".check"
        _clear(scratch)  # A check that was killed may have left it.
        devices.on_all_hosts(True)
        try:
            curriculum = curriculum_of(config, open_dataset(config, workdir))
            backbones, estimates = _try_stages(config, curriculum, scratch)
            features, feature_bytes = _try_features(config, curriculum, backbones)
            estimates += [features, _try_phases(config, curriculum, backbones, scratch)]
            devices.on_all_hosts(True)
        finally:
            _clear(scratch)
    return _table(estimates, feature_bytes)


def _try_stages(
    config: ConfigDict, curriculum: Curriculum, scratch: epath.Path
) -> tuple[tuple[Backbone, ...], list[Estimate]]:
    stages, backbone = stages_of(config), initial_backbone(config)
    if not stages:
        return (backbone,), []
    base = BasePhase.of(config, curriculum, backbone)
    check_trainable(stages, base.num_classes if backbone.variables else curriculum.num_base)
    variables, estimates = {}, []
    for stage in stages:
        if stage.weights:
            variables[stage.name] = outside_weights.load(stage, backbone, curriculum)
            continue
        log.info(f"trying {stage.name}")
        job = base.job(stage, variables.get(stage.start), variables.get(stage.teacher))
        variables[stage.name], seconds = _try_job(job, scratch / stage.name)
        estimates.append(Estimate(stage.name, f"{job.num_steps:,} steps", seconds))
    frozen = (dataclasses.replace(backbone, variables=variables[n]) for n in frozen_stages(config))
    return tuple(frozen), estimates


def _try_job(job: loop.Job, folder: epath.Path) -> tuple[Any, float]:
    """Returns the backbone's variables after a few steps, and the seconds that all would take."""
    began = time.perf_counter()
    state = job.initial_state()
    pauses = loop.train(
        build_step(job.task),
        state,
        job.batches,
        num_steps=job.num_steps,
        steps_per_epoch=job.steps_per_epoch,
        request=lambda: loop.Request.SAVE,  # So it pauses every few steps.
        on_step=lambda: None,
    )
    marks = []  # The step and the time at each pause. The first comes after the compilation.
    with contextlib.closing(pauses):
        for pause in pauses:
            state = pause.state
            marks.append((pause.step, _slowest(time.perf_counter() - began)))
            if len(marks) > _MOST_TIMED_PAUSES or marks[-1][1] - marks[0][1] > _SECONDS_TO_TIME:
                break
    state = jax.device_get(state)
    checkpoints = Checkpoints(folder)
    checkpoints.save(state, History())
    checkpoints.restore(state)
    steps, seconds = np.array([(0, 0.0), *marks]).T
    seconds_a_step = (np.diff(seconds) / np.diff(steps))[1:]
    remaining = (job.num_steps - steps[-1]) * statistics.median(seconds_a_step.tolist() or [0])
    return backbone_variables(state), seconds[-1] + remaining


def _try_features(
    config: ConfigDict, curriculum: Curriculum, backbones: tuple[Backbone, ...]
) -> tuple[Estimate, float]:
    """Also returns the bytes that a host needs for its share, which is copied once."""
    log.info("trying the features")
    images, total = curriculum.train, len(curriculum.train) + len(curriculum.test)
    extractor = Extractor(backbones[0], methods.pooling_of(config))  # All have one architecture.
    compute = functools.partial(extractor.of_split, backbones[0].variables)
    row_bytes = compute(images.take(np.arange(1))).nbytes * len(backbones)
    count, seconds = _IMAGES_A_PHASE // 4, 0.0
    while not seconds or (count < len(images) and seconds < _SECONDS_TO_TIME / 4):
        count, began = min(4 * count, len(images)), time.perf_counter()
        compute(images.take(np.arange(count)))
        seconds = _slowest(time.perf_counter() - began)
    estimate = Estimate("features", f"{total:,} images", seconds * len(backbones) * total / count)
    return estimate, 2 * row_bytes * total / jax.process_count()


def _try_phases(
    config: ConfigDict, curriculum: Curriculum, backbones: tuple[Backbone, ...], scratch: epath.Path
) -> Estimate:
    log.info("trying two phases")
    is_frozen, num_phases = config.method == "analytic", len(curriculum.classes_so_far)
    # Barely trained features can have any scale, so γ follows theirs.
    changes: dict[str, Any] = {"analytic.gamma_share": 0.1}
    if "epochs" in config.get(config.method, ()):
        changes[f"{config.method}.epochs"] = 1
    interruptions = Interruptions(config.checkpoint_seconds)
    few = _two_phases(curriculum, most_rows=0)
    setup = preparation.prepare(override(config, changes), scratch, few, backbones, interruptions)
    # With more rows than the width, a phase takes the route, and the memory, of any larger one.
    tried = _two_phases(curriculum, config.analytic.width + 1) if is_frozen else few
    began = time.perf_counter()
    run_phases(scratch / "phases", setup, tried, interruptions)
    scale = max(num_phases / len(tried.classes_so_far), len(curriculum.train) / len(tried.train))
    seconds = scale * (time.perf_counter() - began) if is_frozen else None
    return Estimate("phases", f"{num_phases:,} phases", seconds)


def _two_phases(curriculum: Curriculum, most_rows: int) -> Curriculum:
    """Returns the first two phases with a few images each, repeated to at most `most_rows`."""
    classes_so_far, chosen = curriculum.classes_so_far[:2], []
    for phase in range(len(classes_so_far)):
        rows = curriculum.train_rows(phase)
        few = rows[_few_of_each_class(curriculum.train.take(rows))]
        chosen.append(np.resize(few, max(len(few), min(len(rows), most_rows))))
    rows = np.sort(np.concatenate(chosen))
    test = curriculum.test.take(curriculum.test_rows(len(classes_so_far) - 1))
    return dataclasses.replace(
        curriculum,
        train=curriculum.train.take(rows),
        test=test.take(_few_of_each_class(test)),
        classes_so_far=classes_so_far,
        train_phases=curriculum.train_phases[rows],
    )


def _few_of_each_class(images: Split) -> np.ndarray:
    """Returns the first rows of each class of a split that is sorted by label."""
    rank_in_class = np.arange(len(images)) - np.searchsorted(images.labels, images.labels)
    return np.flatnonzero(rank_in_class < max(2, _IMAGES_A_PHASE // len(set(images.labels))))


def _slowest(seconds: float) -> float:
    """Returns the longest time of any host, so that all decide alike."""
    return float(devices.from_all_hosts(np.array(seconds)).max())


def _clear(folder: epath.Path) -> None:
    if devices.is_leader():
        files.locate(folder).rmtree(missing_ok=True)


def _table(estimates: list[Estimate], feature_bytes: float) -> Table:
    def as_time(seconds: float | None) -> str:
        return "unknown" if seconds is None else str(datetime.timedelta(seconds=round(seconds)))

    rows = [[part, size, as_time(seconds)] for part, size, seconds in estimates]
    known = [seconds for _, _, seconds in estimates if seconds is not None]
    rows += [["total", "", "over " * (len(known) < len(estimates)) + as_time(sum(known))]]
    unit = 1 if sys.platform == "darwin" else 1024
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit + feature_bytes
    note = f"Expected peak memory: {host_bytes / 1e9:.1f} GB a host"
    if device_memory := jax.local_devices()[0].memory_stats():
        note += f", and {device_memory['peak_bytes_in_use'] / 1e9:.1f} GB a device"
    note += ". Times are for a run from the start, and that of the phases errs on the high side."
    header = ["Part", "Size", "Expected time"]
    return Table("The check passed", header, rows, 2, note)
