"""A run's classifier as a model that `real-jax learn` and `real-jax predict` take."""

import functools

import jax
from ml_collections import ConfigDict

from real_jax.classifier import ledger, model, store
from real_jax.data.protocol import Curriculum
from real_jax.experiment.phases.preparation import Setup
from real_jax.models.buffer import expand
from real_jax.support.errors import UsageError
from real_jax.support.progress import log


def check_export(config: ConfigDict, folder: str) -> None:
    if config.analytic.head != "ridge":
        raise UsageError(
            f"Only the ridge head can be saved as a model, not {config.analytic.head}."
        )
    if jax.process_count() > 1:
        raise UsageError("Save the model from one host, by repeating the finished run there.")
    store.check_usable(folder)
    if store.exists(folder):
        raise UsageError(f"{folder} already holds a model. Choose another folder.")


def export_model(folder: str, curriculum: Curriculum, setup: Setup) -> None:
    """With the run's training images. Like every model, it has calibrated scores."""
    mapping, labels = setup.feature_map, curriculum.train.labels
    first_phase = setup.train.between(0, curriculum.seen[0]).features
    gamma = setup.head.absolute_gamma(functools.partial(expand, buffer=mapping.buffer), first_phase)
    hashes = ledger.content_hashes(curriculum.train, mapping.branches[0].backbone.preprocessing)
    names = [curriculum.class_names[label] for label in labels]
    store.create(folder, model.from_features(mapping, setup.unscaled, names, hashes, gamma))
    log.info(f"model: {folder}")
