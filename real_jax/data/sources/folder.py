"""Data sets as folders: `train/<class>/`, and `test/<class>/` or `val/<class>/`."""

import dataclasses

import numpy as np
from etils import epath

from real_jax.data.dataset import Dataset, Split, digest
from real_jax.data.images import decoding, photos
from real_jax.data.sources import subsets
from real_jax.data.sources.index import index_files
from real_jax.support import files
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class _Files:
    paths: list[str]

    def __getitem__(self, index: int) -> bytes:
        return _read(self.paths[index])

    def describe(self, index: int) -> str:
        return self.paths[index]


def from_folder(
    root: epath.Path, cache: epath.Path, classes: str = "", workers: int = -1
) -> Dataset:
    """Each file of the chosen classes is checked and hashed once; `cache` remembers that."""
    train = photos.find_classes(root / "train")
    if not train:
        raise UsageError(f"{root / 'train'} has no class folders. Put images in train/<class>/.")
    every_name = list(train)
    names = [every_name[place] for place in subsets.choose(every_name, classes)]
    if empty := [name for name in names if not train[name]]:
        raise UsageError(f"These classes in {root / 'train'} have no images: {', '.join(empty)}.")

    def split(name: str, by_class: dict[str, list[str]]) -> Split:
        groups = [by_class.get(name, []) for name in names]
        paths = [path for group in groups for path in group]
        labels = np.repeat(np.arange(len(names)), [*map(len, groups)])
        digests = index_files(paths, _scan, 1, cache / f"{name}-files.safetensors", workers)[:, 0]
        return Split(_Files(paths), np.arange(len(paths)), labels, digests, workers)

    test = _find_test_classes(root, every_name)
    return Dataset(split("train", train), split("test", test) if test else None, [*names])


def _find_test_classes(root: epath.Path, names: list[str]) -> dict[str, list[str]]:
    """A `test/` without class folders, as ImageNet's is, gives way to `val/`."""
    folders = [root / name for name in ("test", "val") if (root / name).is_dir()]
    for folder in folders:
        classes = photos.find_classes(folder)
        if unknown := sorted(set(classes) - set(names)):
            raise UsageError(f"These classes in {folder} are not in train/: {', '.join(unknown)}.")
        if any(classes.values()):
            return classes
    if folders:
        raise UsageError(f"{folders[-1]} has no images in class folders, as train/ has.")
    return {}


def _scan(path: str) -> list[tuple[int]]:
    content = _read(path)
    decoding.check(content, path)
    return [(digest(content),)]


def _read(path: str) -> bytes:
    if files.is_remote(path):
        return epath.Path(path).read_bytes()
    with open(path, "rb") as file:  # epath costs more than reading a small file.
        return file.read()
