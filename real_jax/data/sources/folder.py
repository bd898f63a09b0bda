"""Data sets as folders of images: `train/<class>/` and a split to score, or just `<class>/`."""

import itertools
import os
from collections.abc import Collection

import numpy as np
from etils import epath

from real_jax.data.dataset import Dataset, Split, digest
from real_jax.data.images import decoding, listing
from real_jax.data.images.listing import LeftOut, SplitFolders, some
from real_jax.data.sources import label_files, records, subsets
from real_jax.data.sources.index import index_files
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

_KAGGLE_IMAGENET = "ILSVRC/Data/CLS-LOC"  # Where the splits lie, below the label files.

Classes = dict[str, list[str]]  # The paths of each class's images.


def find(root: epath.Path) -> SplitFolders | None:
    """Returns the split folders in `root`, which may be the top of Kaggle's ImageNet."""
    nested = root / _KAGGLE_IMAGENET
    return listing.find_splits(nested if nested.is_dir() else root)


def find_undivided(root: epath.Path) -> SplitFolders | None:
    """Returns `root` as the only split, if it holds class folders and not whole data sets."""
    children = [c for c in root.iterdir() if c.is_dir() and not listing.is_clutter(c.name)]
    with_photos = (child for child in children if listing.list_photos(child)[0])
    if any(map(find, children)) or len([*itertools.islice(with_photos, 2)]) < 2:
        return None
    return SplitFolders(root, [], [])


def from_folders(
    folders: SplitFolders, cache: epath.Path, classes: str = "", workers: int = -1
) -> Dataset:
    """Returns the training images, and those of the first scoring folder that has labels.

    Each file of the chosen classes is checked and hashed once, and `cache` remembers that.
    """
    training = folders.train
    train, left_out = listing.list_classes(training, exclude=[cache.parent])
    if not train:
        raise UsageError(f"{training} has no class folders. Put images in {training}/<class>/.")
    every_name = list(train)
    names = [every_name[place] for place in subsets.choose(every_name, classes)]
    if empty := [name for name in names if not train[name]]:
        raise UsageError(f"These classes in {training} have no images: {some(empty, most=10)}.")
    test, left_out_of_test = _first_labelled(folders.scoring, train)
    if others := [f"{other.name}/" for other in folders.others]:
        log.info(f"data: reading {training}, and not {some(others)}")

    def split(name: str, by_class: Classes) -> Split:
        groups = [by_class.get(name, []) for name in names]
        paths = [path for group in groups for path in group]
        labels = np.repeat(np.arange(len(names)), [*map(len, groups)])
        digests = index_files(paths, _scan, 1, cache / f"{name}-files.safetensors", workers)[:, 0]
        images = records.located(records.Files(paths), training)
        return Split(images, np.arange(len(paths)), labels, digests, workers)

    splits = split("train", train), split("test", test) if test else None
    return Dataset(*splits, [*names], left_out + left_out_of_test)


def _first_labelled(folders: list[epath.Path], known: Collection[str]) -> tuple[Classes, LeftOut]:
    unlabelled: list[str] = []
    for folder in folders:
        classes, left_out = listing.list_classes(folder)
        classes = {name: paths for name, paths in classes.items() if paths}
        # Unsorted images lie loose, as ImageNet's do, or in one folder, as Tiny-ImageNet's do.
        if len(classes) <= 1 and not any(name in known for name in classes):
            unsorted = sorted(sum(classes.values(), left_out.loose))
            if not (unsorted and (table := _find_label_file(folder))):
                log.info(f"data: {folder} has no labelled images, so it is passed over")
                unlabelled += unsorted
                continue
            classes, loose = _sort_by_table(unsorted, table)
            other = [path for path in left_out.other if path != str(table)]
            left_out = LeftOut(loose, left_out.dangling, other)
        if unknown := sorted(set(classes) - set(known)):
            raise UsageError(f"These classes of {folder} have no training folder: {some(unknown)}.")
        log.info(f"data: the test images are those in {folder}")
        return classes, left_out
    return {}, LeftOut(unlabelled)


def _find_label_file(folder: epath.Path) -> epath.Path | None:
    """Tiny-ImageNet's lies in the split's folder, and Kaggle's beside or above `ILSVRC/`."""
    split = folder.name.lower()
    top = epath.Path(str(folder.parent).removesuffix(f"/{_KAGGLE_IMAGENET}"))
    kaggle = f"LOC_{split}_solution.csv"
    places = [folder / f"{split}_annotations.txt", folder.parent / kaggle, top / kaggle]
    return next((place for place in places if place.exists()), None)


def _sort_by_table(paths: list[str], table: epath.Path) -> tuple[Classes, list[str]]:
    """The images of each class, and those that the table does not name."""

    def stem(path: str) -> str:  # Kaggle's table has no suffixes.
        return os.path.splitext(os.path.basename(path))[0]

    stems, labels = {*map(stem, paths)}, dict[str, str]()
    for image, label in label_files.read_labels(table, lambda cell: stem(cell) in stems, 1):
        label = label.split()[0]  # In Kaggle's table, boxes follow.
        if labels.setdefault(stem(image), label) != label:
            raise UsageError(f"{table} labels {image} both {labels[stem(image)]} and {label}.")
    if missing := sorted(labels.keys() - stems):
        raise UsageError(f"{table} names {len(missing):,} missing image(s): {some(missing)}.")
    classes: Classes = {}
    for path in paths:
        classes.setdefault(labels.get(stem(path), ""), []).append(path)
    return classes, classes.pop("", [])


def _scan(path: str) -> list[tuple[int]]:
    content = records.read_file(path)
    decoding.check(content, path)
    return [(digest(content),)]
