"""What users hand over: photos, folders, tables of labels, arrays and data frames."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from real_jax.classifier.model import refusal
from real_jax.data.images import listing
from real_jax.data.images.photos import is_photo
from real_jax.data.sources import label_files
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

EMBEDDING_SUFFIX = ".embedding"

Photo = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Photos = Photo | Iterable[Photo]  # A path may also be a folder, which is searched for photos.
Classes = str | os.PathLike[str] | Mapping[Any, Photos] | Any  # The last is a data frame.

_PHOTO_COLUMNS = ("path", "image", "photo", "file", "filename")
_LABEL_COLUMNS = ("label", "class", "category")


def list_photos(photos: Photos) -> list[Photo]:
    """Returns the photos one by one, with each folder replaced by those in and below it."""
    found: list[Photo] = []
    for photo in _one_by_one(photos):
        if not isinstance(photo, str | os.PathLike):
            found.append(photo)
        elif os.path.isdir(path := os.path.expanduser(photo)):
            inside, left_out = listing.list_photos(path, _is_photo)
            found += [*inside, *left_out.dangling]  # A link to nowhere is an unreadable photo.
            _report_other_files(left_out, path)
        else:
            found.append(path)
    return found


def label_photos(photos: Photos, labels: Any) -> tuple[list[Photo], list[Any]]:
    """Returns the photos and a label for each. One label alone stands for all of them."""
    given = _one_by_one(photos)
    is_single = isinstance(labels, str | bytes) or not isinstance(labels, Iterable)
    names = [labels] * len(given) if is_single else list(labels)
    if len(names) != len(given):
        raise UsageError(f"There are {len(given):,} images, but {len(names):,} labels.")
    pairs = [(p, name) for one, name in zip(given, names, strict=True) for p in list_photos([one])]
    if not pairs:
        raise UsageError("There are no photos among these.")
    return [photo for photo, _ in pairs], [name for _, name in pairs]


def list_classes(classes: Classes, model: os.PathLike[str]) -> tuple[list[Photo], list[Any]]:
    """Returns the photos and their labels. The model's folder may lie among the class folders.

    `classes` is a folder of class folders, a table of paths and labels, photos by class, or a
    data frame.
    """
    if _is_data_frame(classes):
        return label_photos(classes, _column(classes, _LABEL_COLUMNS))
    if isinstance(classes, str | os.PathLike):
        path = os.path.expanduser(classes)
        by_class = _table(path) if os.path.isfile(path) else _class_folders(path, model)
    elif isinstance(classes, Mapping):
        by_class = {name: list_photos(photos) for name, photos in classes.items()}
    else:
        raise UsageError(
            f"The images (a {type(classes).__name__}) have no classes. Give a folder of class "
            "folders, a CSV file or {class: photos}, or use Classifier.learn(images, labels)."
        )
    if not by_class:
        raise UsageError(
            f"{classes} has no classes. Put each class's photos in a folder inside it."
        )
    if bare := [repr(name) for name, photos in by_class.items() if not photos]:
        raise UsageError(
            f"These classes have no photos: {listing.some(bare)}. Fill or remove them."
        )
    photos = [photo for group in by_class.values() for photo in group]
    return photos, [name for name, group in by_class.items() for _ in group]


def _is_photo(path: str) -> bool:
    return is_photo(path) or path.endswith(EMBEDDING_SUFFIX)


def _one_by_one(photos: Any) -> list[Any]:
    if _is_data_frame(photos):
        return list(_column(photos, _PHOTO_COLUMNS))
    if isinstance(photos, Mapping):
        raise UsageError("Give the images as a list here, and not by class.")
    # The last axis of three tells a colour image from a stack of grey ones.
    shape: Any = getattr(photos, "shape", ())
    is_pixels = len(shape) == 2 or (len(shape) == 3 and shape[-1] <= 4)
    is_file = isinstance(photos, str | bytes | bytearray | memoryview) or hasattr(photos, "read")
    return [photos] if is_pixels or is_file or not isinstance(photos, Iterable) else list(photos)


def _is_data_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def _column(frame: Any, usual_names: tuple[str, ...]) -> Any:
    columns = {str(name).lower(): name for name in frame.columns}
    for name in usual_names:
        if name in columns:
            return frame[columns[name]]
    raise UsageError(f"The data frame needs a column called {' or '.join(usual_names)}.")


def _table(path: str) -> Mapping[str, list[Any]]:
    if _is_photo(path):
        raise UsageError(f"{path} has no class. Give a folder of class folders, or a CSV file.")
    return label_files.read_photo_labels(path, _is_photo)


def _class_folders(root: str, model: os.PathLike[str]) -> Mapping[str, list[Any]]:
    listing.refuse_splits(root)
    classes, left_out = listing.list_classes(root, [model], _is_photo)
    if left_out.loose:
        raise refusal(f"These photos have no class. Move them to {root}/<class>:", left_out.loose)
    for link in left_out.dangling:  # It counts as an unreadable photo.
        classes.setdefault(os.path.relpath(link, root).split(os.sep)[0], []).append(link)
    _report_other_files(left_out, root)
    return classes


def _report_other_files(left_out: listing.LeftOut, folder: str) -> None:
    for phrase in listing.LeftOut(other=left_out.other).describe():
        log.warning(f"Left out of {folder}: {phrase}.")
