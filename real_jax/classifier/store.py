"""A model as a folder, in which one rename replaces the old model with the new.

docs/model-format.md describes the files.
"""

import contextlib
import dataclasses
import fnmatch
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.numpy

from real_jax import analytic
from real_jax.classifier import class_statistics
from real_jax.classifier.ledger import Ledger
from real_jax.classifier.model import Model
from real_jax.data.images.photos import is_clutter
from real_jax.features import feature_map
from real_jax.features.feature_map import FeatureMap
from real_jax.models import backbone as backbones
from real_jax.support import files
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

Folder = str | os.PathLike[str]

FORMAT = 1
FILE_NAME = "classifier.safetensors"
_MAP_NAME = "feature_map-{:.16}.safetensors"
_STATISTICS = "statistics/"


@dataclasses.dataclass(frozen=True)
class Solution:
    """What predicting needs: a `Model` with weights [width, classes] in place of statistics."""

    feature_map: FeatureMap
    source: str
    gamma: float | None
    ledger: Ledger
    weights: np.ndarray


def exists(folder: Folder) -> bool:
    return os.path.isfile(Path(folder, FILE_NAME))


def check_exists(folder: Folder) -> None:
    if not exists(folder):
        raise UsageError(f"There is no model in {folder}. `real-jax learn` makes one.")


def load_solution(folder: Folder) -> Solution:
    with _reading(folder) as file:
        return Solution(*_read_shared(folder, file), file.get_tensor("weights"))


def load(folder: Folder) -> Model:
    with _reading(folder) as file:
        names = (name for name in file.offset_keys() if name.startswith(_STATISTICS))
        shared = _read_shared(folder, file)
        statistics = analytic.from_arrays(
            {name.removeprefix(_STATISTICS): file.get_tensor(name) for name in names}
        )
        assert isinstance(statistics, analytic.Statistics)
        return Model(*shared, statistics)


def create(folder: Folder, model: Model) -> None:
    """Writes a new model, and never replaces one."""

    def refuse_to_replace(old: Model | None) -> Model:
        if old is not None:
            raise UsageError(f"{folder} already holds a model. Choose another folder.")
        return model

    update(folder, refuse_to_replace)


def update(folder: Folder, change: Callable[[Model | None], Model]) -> Model:
    """Replaces the model, or None if there is none yet, by `change` of it. Writers take turns."""
    check_usable(folder)
    try:
        with _locked(Path(folder)):
            old = load(folder) if exists(folder) else None
            new = change(old)
            if new is not old:
                _write(Path(folder), new)
            return new
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}, which is unchanged: {error}.") from error


def check_usable(folder: Folder) -> None:
    """Refuses a folder that holds other things than a model, or the start of one."""
    path = Path(folder)
    if files.is_remote(folder):
        raise UsageError(f"A model is a local folder, and {folder} is not.")
    if not path.exists() or exists(folder):
        return
    ours = _MAP_NAME.format("*"), FILE_NAME  # Another writer may have finished by now.
    if not path.is_dir() or not all(
        is_clutter(name) or any(fnmatch.fnmatch(name, pattern) for pattern in ours)
        for name in os.listdir(path)
    ):
        raise UsageError(f"{folder} exists and is not a model. Name a new or an empty folder.")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info(f"Waiting for another command to finish changing {folder}.")
        lock.acquire()
    try:
        files.remove_partial_files(folder)
        yield
    finally:
        lock.release()


def _write(folder: Path, model: Model) -> None:
    try:
        weights = class_statistics.solve(model.statistics, model.gamma)
    except analytic.ConditioningError as error:
        raise UsageError(f"{folder} is unchanged: {error}") from error
    digest = feature_map.digest(model.feature_map)
    if not (map_path := folder / _MAP_NAME.format(digest)).exists():
        feature_map.save(map_path, model.feature_map)
    description = {
        "format": FORMAT,
        "feature_map": digest,
        "source": model.source,
        "gamma": model.gamma,
        "classes": model.ledger.classes,
    }
    arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
        "weights": np.ascontiguousarray(weights),
        "hashes": model.ledger.hashes,
        "labels": model.ledger.labels,
        **{_STATISTICS + name: a for name, a in analytic.to_arrays(model.statistics).items()},
    }
    files.write_whole(folder / FILE_NAME, safetensors.numpy.save(arrays))


@contextlib.contextmanager
def _reading(folder: Folder) -> Iterator[Any]:
    """Needs no lock: an open file stays whole when a writer replaces it."""
    check_exists(folder)
    try:
        with safetensors.safe_open(Path(folder, FILE_NAME), "numpy") as file:
            yield file
    except UsageError:
        raise
    except (KeyError, OSError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"The model in {folder} cannot be read ({error}). Restore it from a copy."
        ) from error


def _read_shared(folder: Folder, file: Any) -> tuple[FeatureMap, str, float | None, Ledger]:
    description = json.loads(file.get_tensor("description").tobytes())
    if description["format"] > FORMAT:
        raise UsageError(f"The model in {folder} is of a later release. Upgrade real_jax.")
    map_path = Path(folder, _MAP_NAME.format(description["feature_map"]))
    arrays = safetensors.numpy.load_file(map_path)
    if backbones.digest(arrays) != description["feature_map"]:
        raise ValueError(f"{map_path.name} does not hold the weights that it was learned with")
    classes = tuple(description["classes"])
    ledger = Ledger(classes, file.get_tensor("hashes"), file.get_tensor("labels"))
    return feature_map.from_arrays(arrays), description["source"], description["gamma"], ledger
