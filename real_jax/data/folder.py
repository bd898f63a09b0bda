"""Data sets as folders: `train/<class>/`, and `test/<class>/` or `val/<class>/`."""

import dataclasses
import json
import os

import numpy as np
from etils import epath

from real_jax import files
from real_jax.data import photos
from real_jax.data.dataset import Dataset, Split, digest
from real_jax.errors import UsageError
from real_jax.progress import progress


@dataclasses.dataclass(frozen=True)
class _Files:
    paths: list[str]

    def __getitem__(self, index: int) -> bytes:
        return _read(self.paths[index])

    def describe(self, index: int) -> str:
        return self.paths[index]


def from_folder(root: epath.Path, cache: epath.Path) -> Dataset:
    """Each file is hashed once; `cache` is a folder that remembers the hashes."""
    train = photos.find_classes(root / "train")
    if empty := [name for name, paths in train.items() if not paths]:
        raise UsageError(f"These classes in {root / 'train'} have no images: {', '.join(empty)}.")
    if not train:
        raise UsageError(f"{root / 'train'} has no class folders. Put images in train/<class>/.")
    names = list(train)
    test = None
    if test_root := next((root / n for n in ("test", "val") if (root / n).is_dir()), None):
        classes = photos.find_classes(test_root)
        if not any(classes.values()):
            raise UsageError(f"{test_root} has no images in class folders, as train/ has.")
        if unknown := [name for name in classes if name not in train]:
            raise UsageError(
                f"These classes in {test_root} are not in train/: {', '.join(unknown)}."
            )
        test = _split(classes, names, cache / "test-files.json")
    return Dataset(_split(train, names, cache / "train-files.json"), test, [*names])


def _split(classes: dict[str, list[str]], names: list[str], cache: epath.Path) -> Split:
    paths = [path for group in classes.values() for path in group]
    labels = np.repeat([names.index(name) for name in classes], [*map(len, classes.values())])
    return Split(_Files(paths), np.arange(len(paths)), labels, _digests(paths, cache))


def _digests(paths: list[str], cache: epath.Path) -> np.ndarray:
    known = files.read_json(cache) if cache.exists() else {}
    stamps = [_stamp(path) for path in paths]
    if new := [(p, stamp) for p, stamp in zip(paths, stamps, strict=True) if stamp not in known]:
        with progress("indexing", len(new)) as bar:
            for path, stamp in new:
                known[stamp] = digest(_read(path))
                bar.update()
        files.write_whole(cache, json.dumps({stamp: known[stamp] for stamp in stamps}).encode())
    return np.array([known[stamp] for stamp in stamps], np.uint64)


def _stamp(path: str) -> str:
    if "://" in path:
        remote = epath.Path(path).stat()
        return f"{path} {remote.length} {remote.mtime}"
    status = os.stat(path)
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read(path: str) -> bytes:
    if "://" in path:
        return epath.Path(path).read_bytes()
    with open(path, "rb") as file:  # epath costs more than reading a small file.
        return file.read()
