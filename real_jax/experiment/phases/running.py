"""Running the phases: resuming, learning, scoring and saving."""

import time

import numpy as np
from etils import epath

from real_jax import analytic
from real_jax.data.dataset import Split
from real_jax.data.protocol import Curriculum
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.phases import checkpoints
from real_jax.experiment.phases.checkpoints import Record
from real_jax.experiment.phases.preparation import Setup
from real_jax.experiment.phases.training import PhaseTrainer
from real_jax.experiment.workdir.recovery import read_if_intact
from real_jax.incremental import metrics
from real_jax.incremental.learner import ImagePhase, Train
from real_jax.support import archive, devices, files
from real_jax.support.errors import UsageError
from real_jax.support.progress import progress

_RECORD, _PREDICTIONS = "phases.json", "predictions.safetensors"


def run_phases(
    folder: epath.Path, setup: Setup, curriculum: Curriculum, interruptions: Interruptions
) -> Record:
    """Returns the record of all phases. `folder` also gets the last phase's scores."""
    if setup.is_built_in and (finished := _finished(folder, setup.code)):
        return finished
    learner, count = setup.learner, len(curriculum.classes_so_far)
    saved, initial = folder / "checkpoints" / setup.code, learner.initial_state()
    state, record = checkpoints.restore(saved, initial)
    with progress("phases", count, initial=len(record.phases), unit="phase") as bar:
        for number in range(len(record.phases), count):
            trainer = PhaseTrainer(setup.recipe, number, saved / f"phase-{number}", interruptions)
            phase = _phase(curriculum, number, learner.keeps_exemplars, trainer)
            start = time.process_time()
            try:
                state = learner.learn(state, phase)
            except analytic.ConditioningError as error:
                raise _gamma_refusal(error, number) from error
            learned = time.process_time()
            test = curriculum.test.take(curriculum.test_rows(number))
            scores = _checked(np.asarray(learner.scores(state, test)), test, phase)
            so_far = curriculum.classes_so_far[: number + 1]
            record.phases.append(metrics.score_phase(scores, test.labels, so_far))
            spent_before = trainer.earlier_seconds + setup.seconds_an_image * len(phase.images)
            record.learning_seconds.append(spent_before + learned - start)
            record.scoring_seconds += time.process_time() - learned
            bar.update()
            if number + 1 < count and ((agreed := interruptions.agree()) or trainer.calls):
                checkpoints.save(saved, state, record, initial)
                if devices.is_leader():
                    trainer.folder.rmtree(missing_ok=True)
                interruptions.saved(agreed, f"after {number + 1} of {count} phases")
    record.described = learner.describe(state)
    if devices.is_leader():
        _finish(folder, setup.code, record, scores, test.labels)
    return record


def _phase(curriculum: Curriculum, number: int, keeps_exemplars: bool, train: Train) -> ImagePhase:
    classes = [0, *curriculum.classes_so_far]
    earlier = curriculum.train.take((curriculum.train_phases < number) & keeps_exemplars)
    images = curriculum.train.take(curriculum.train_rows(number))
    return ImagePhase(number, images, classes[number], classes[number + 1], earlier, train)


def _checked(scores: np.ndarray, images: Split, phase: ImagePhase) -> np.ndarray:
    if scores.shape != (len(images), phase.num_classes):
        raise UsageError(
            f"After phase {phase.number}, scores must have a row for each of {len(images)} images "
            f"and a column for each of {phase.num_classes} classes, but have shape {scores.shape}."
        )
    if unscored := np.count_nonzero(~np.isfinite(scores.max(axis=1))):
        raise UsageError(
            f"After phase {phase.number}, the scores of {unscored} of {len(images)} images are NaN "
            "or infinite, so they have no accuracy. Check the head's or the method's settings."
        )
    return scores


def _gamma_refusal(error: analytic.ConditioningError, number: int) -> UsageError:
    if not np.isfinite(error.gamma):
        return UsageError(f"Phase {number} cannot be learned. {error}")
    return UsageError(
        f"In phase {number}, γ is too small for features of this size: rounding would spoil the "
        f"weights. Add --config.analytic.gamma={error.gamma:g}; stages and features are reused."
    )


def _finished(folder: epath.Path, code: str) -> Record | None:
    stored = read_if_intact(files.read_json, folder / _RECORD)
    if not stored or stored.get("code") != code or "checksum" not in stored:
        return None
    return read_if_intact(archive.load, folder / _PREDICTIONS) and Record(**stored["record"])


def _finish(
    folder: epath.Path, code: str, record: Record, scores: np.ndarray, labels: np.ndarray
) -> None:
    for outdated in (_RECORD, "results.json"):
        (folder / outdated).unlink(missing_ok=True)
    predictions = scores.argmax(axis=1).astype(np.int32)
    arrays = {"predictions": predictions, "labels": labels, "scores": scores.astype(np.float32)}
    archive.save(folder / _PREDICTIONS, arrays)
    files.write_json(folder / _RECORD, {"code": code, "record": vars(record)})
    (folder / "checkpoints").rmtree(missing_ok=True)
