"""A model as a folder, in which one rename replaces the old model with the new.

docs/model-format.md describes the files.
"""

import contextlib
import dataclasses
import fnmatch
import os
from collections.abc import Collection, Hashable, Iterator
from pathlib import Path

import filelock

from real_jax.classifier import format1, grid
from real_jax.classifier.ledger import Ledger
from real_jax.classifier.model import Model
from real_jax.classifier.scoring import Ridge
from real_jax.classifier.sums import Sums
from real_jax.data.images.listing import is_clutter
from real_jax.features import feature_map
from real_jax.features.feature_map import FeatureMap
from real_jax.support import archive, files
from real_jax.support.errors import Damaged, UsageError
from real_jax.support.progress import log

Folder = str | os.PathLike[str]

FORMAT = 2
FILE_NAME = "classifier.safetensors"
_MAP_NAME = "feature_map-{:.16}.safetensors"
_BYTES_WITH_CHECKSUM = 64


class Location(os.PathLike[str]):
    """A local folder that stays put if the working directory changes, and prints as given."""

    def __init__(self, folder: Folder) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise UsageError(f"A model is named by its folder, not by a {type(folder).__name__}.")
        if files.is_remote(folder):
            raise UsageError(f"A model is a local folder, and {folder} is not.")
        self._given, self._absolute = str(folder), str(files.locate(os.fspath(folder)))

    def __fspath__(self) -> str:
        return self._absolute

    def __str__(self) -> str:
        return self._given


def exists(folder: Folder) -> bool:
    """Returns whether the folder holds a model."""
    return os.path.isfile(Path(folder, FILE_NAME))


def check_exists(folder: Folder) -> None:
    """Refuses a folder that holds no model."""
    if not exists(folder):
        raise UsageError(f"There is no model in {folder}. `real-jax learn` makes one.")


def check_usable(folder: Folder) -> None:
    """Refuses a folder that holds other things than a model, or the start of one."""
    path = Path(Location(folder))
    if not path.exists() or exists(path):
        return
    ours = _MAP_NAME.format("*"), FILE_NAME  # Another writer may have finished by now.
    if not path.is_dir() or not all(
        is_clutter(name) or any(fnmatch.fnmatch(name, pattern) for pattern in ours)
        for name in os.listdir(path)
    ):
        raise UsageError(f"{folder} exists and is not a model. Name a new or an empty folder.")


def version(folder: Folder) -> Hashable:
    """Returns a value that changes whenever the model does, at the cost of one small read."""
    with _reading(folder), open(Path(folder, FILE_NAME), "rb") as file:
        # Two writes can share a time and an inode, so the checksum is part of it.
        return files.stamp(file.name), file.read(_BYTES_WITH_CHECKSUM)


def load(folder: Folder, trust: Collection[str] = (), earlier: Model | None = None) -> Model:
    """Reads a model of any format so far. It needs no lock, as writers replace the file whole.

    Args:
        folder: The model's.
        trust: As `feature_map.load` takes it.
        earlier: A model whose feature map need not be read again, if it is the same.
    """
    with _reading(folder):
        arrays, description = archive.load(Path(folder, FILE_NAME))
        if description["format"] > FORMAT:
            raise UsageError(f"The model in {folder} is of a later release. Upgrade real_jax.")
        digest = description["feature_map"]
        is_known = earlier and earlier.map_digest == digest
        mapping = earlier.feature_map if earlier and is_known else _load_map(folder, digest, trust)
        if description["format"] == 1:
            return format1.read(arrays, description, mapping)
        ledger = Ledger(*(arrays[field.name] for field in dataclasses.fields(Ledger)))
        return Model(
            feature_map=mapping,
            map_digest=digest,
            source=description["source"],
            ridge=Ridge(**description["ridge"]),
            step=description["step"],
            columns=tuple(description["classes"]),
            ledger=ledger,
            sums=Sums(arrays["gram"], arrays["cross"], arrays["counts"], float(len(ledger))),
            threshold=description["threshold"],
            first_format=description["first_format"],
        )


def stored_format(folder: Folder) -> int:
    """Returns the format of the model's file, which `load` does not change."""
    with _reading(folder):
        return archive.load(Path(folder, FILE_NAME)).description["format"]


def create(folder: Folder, model: Model) -> None:
    """Writes a new model, and never replaces one."""
    with locked(location := Location(folder)):
        if exists(location):
            raise UsageError(f"{folder} already holds a model. Choose another folder.")
        write(location, model)


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Waits until no other thread or process is changing the model, and keeps them waiting."""
    check_usable(folder)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(Path(folder, ".lock"))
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
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}, which is unchanged: {error}.") from error


def write(folder: Folder, model: Model) -> None:
    """Replaces the model, durably. The caller holds the lock."""
    if not grid.is_exact(model.sums.squares, model.step):
        raise UsageError(f"{folder} is unchanged: with so many photos, its sums would be inexact.")
    if not (map_path := Path(folder, _MAP_NAME.format(model.map_digest))).exists():
        feature_map.save(map_path, model.feature_map)
    description = {
        "format": FORMAT,
        "first_format": model.first_format,
        "feature_map": model.map_digest,
        "source": model.source,
        "ridge": dataclasses.asdict(model.ridge),
        "step": model.step,
        "classes": model.columns,
        "threshold": model.threshold,
    }
    sums = {"gram": model.sums.gram, "cross": model.sums.cross, "counts": model.sums.counts}
    archive.save(Path(folder, FILE_NAME), sums | vars(model.ledger), description)


def _load_map(folder: Folder, digest: str, trust: Collection[str]) -> FeatureMap:
    path = Path(folder, _MAP_NAME.format(digest))
    mapping = feature_map.load(path, trust=trust)
    if feature_map.digest(mapping) != digest:
        raise ValueError(f"{path.name} does not hold the weights that it was learned with")
    return mapping


@contextlib.contextmanager
def _reading(folder: Folder) -> Iterator[None]:
    check_exists(folder)
    try:
        yield
    except Damaged as error:
        raise Damaged(f"{error} Restore it from a copy.") from error
    except UsageError:
        raise
    except PermissionError as error:
        raise UsageError(f"The model in {folder} cannot be read: {error}.") from error
    except (KeyError, OSError, TypeError, ValueError) as error:
        raise Damaged(
            f"The model in {folder} cannot be read ({error!s:.200}). Restore it from a copy."
        ) from error
