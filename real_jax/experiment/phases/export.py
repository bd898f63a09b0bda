"""What a run can save outside its workdir: a model for `real-jax learn`, and the features."""

import io

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from real_jax.classifier import embedding, model, store
from real_jax.data.protocol import Curriculum
from real_jax.experiment.config.data import scored_on
from real_jax.experiment.config.methods import learner_name
from real_jax.experiment.phases.preparation import Setup
from real_jax.incremental.frozen import HeadLearner
from real_jax.incremental.heads import Ridge
from real_jax.support import devices, files
from real_jax.support.errors import UsageError
from real_jax.support.progress import log


def check_model(config: ConfigDict, folder: epath.PathLike) -> None:
    """Refuses now what `save_model` could not do after the run."""
    if (name := learner_name(config)) != "ridge":
        raise UsageError(f"Only the ridge head can be saved as a model, not {name}.")
    if jax.process_count() > 1:
        raise UsageError("Save the model from one host, by repeating the finished run there.")
    folder = files.locate(folder)
    store.check_usable(folder)
    if store.exists(folder):
        raise UsageError(f"{folder} already holds a model. Choose another folder.")


def save_model(folder: epath.PathLike, curriculum: Curriculum, setup: Setup, gamma: float) -> None:
    """Saves a model of the run's training images, from their cached features and the run's γ."""
    assert isinstance(setup.learner, HeadLearner) and isinstance(setup.learner.head, Ridge)
    mapping, train, folder = setup.feature_map, curriculum.train, files.locate(folder)
    names = [curriculum.class_names[label] for label in train.labels]
    features, digests = setup.learner.table.of(train), embedding.photo_digests(train)
    calibrate = setup.learner.head.calibrate
    store.create(folder, model.from_features(mapping, features, names, digests, gamma, calibrate))
    log.info(f"model: {folder}")


def check_features(config: ConfigDict, path: epath.PathLike) -> None:
    """Refuses now what `save_features` could not do after the run."""
    if config.method != "analytic":
        raise UsageError(f"Only frozen features can be saved, and {config.method} changes them.")
    if not str(path).endswith(".npz") or files.locate(path).is_dir():
        raise UsageError(f"Features are saved as a file whose name ends in .npz, unlike {path}.")


def save_features(
    path: epath.PathLike, config: ConfigDict, curriculum: Curriculum, setup: Setup
) -> None:
    """Saves the unscaled features of all images for `numpy.load`. All hosts must call it."""
    assert isinstance(setup.learner, HeadLearner)
    splits = curriculum.train, curriculum.test
    features = np.concatenate([setup.learner.table.of(split) for split in splits])
    if devices.is_leader():
        content = io.BytesIO()
        np.savez(
            content,
            features=features,
            labels=np.concatenate([split.labels for split in splits]),
            class_names=np.array(curriculum.class_names),
            split=np.repeat(["train", scored_on(config)], [len(split) for split in splits]),
            paths=[split.records.describe(int(i)) for split in splits for i in split.indices],
        )
        files.write_whole(files.locate(path), content.getvalue())
        log.info(f"features: {path}")
