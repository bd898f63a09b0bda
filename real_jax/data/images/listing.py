"""Listing photos: in a folder, in class folders, and in the split folders of a data set."""

import collections
import dataclasses
import os
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from etils import epath

from real_jax.data.images import photos
from real_jax.support.errors import UsageError
from real_jax.support.files import is_remote

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
# In lower case. Of several, the earlier is preferred.
_TRAINING_FOLDERS = ("train", "training")
_SCORING_FOLDERS = ("test", "val", "testing", "valid", "validation")

_Kind = Literal["folder", "file", "special", "dangling"]
IsPhoto = Callable[[str], bool]  # Judges a file by its path.


@dataclasses.dataclass
class LeftOut:
    """The paths that a listing passed over, apart from hidden files and the system's own.

    Attributes:
        loose: Photos that lie beside the class folders, and so have no class.
        dangling: Links that lead nowhere.
        other: Files that are not photos, judged by their suffixes.
    """

    loose: list[str] = dataclasses.field(default_factory=list)
    dangling: list[str] = dataclasses.field(default_factory=list)
    other: list[str] = dataclasses.field(default_factory=list)

    def __add__(self, more: "LeftOut") -> "LeftOut":
        return LeftOut(
            self.loose + more.loose, self.dangling + more.dangling, self.other + more.other
        )

    def describe(self) -> list[str]:
        """Returns a phrase for each kind that occurs, such as "2 link(s) that lead nowhere (…)"."""
        suffixes = collections.Counter(os.path.splitext(path)[1].lower() for path in self.other)
        kinds = [f"{n} × {suffix or 'no suffix'}" for suffix, n in suffixes.most_common()]
        phrases = [
            (self.loose, "loose photo(s) outside any class folder", self.loose),
            (self.dangling, "link(s) that lead nowhere", self.dangling),
            (self.other, "file(s) that are not photos", kinds),
        ]
        return [f"{len(paths):,} {kind} ({some(shown)})" for paths, kind, shown in phrases if paths]


class SplitFolders(NamedTuple):
    """The folders of a data set that is divided into splits.

    Attributes:
        train: The folder called train or training, in any letter case.
        scoring: Those called test, val, testing, valid or validation, in that order.
        others: Any further folders beside them.
    """

    train: epath.Path
    scoring: list[epath.Path]
    others: list[epath.Path]


def is_clutter(name: str) -> bool:
    """Returns whether a file or folder of this name is hidden, or the operating system's."""
    return name.startswith(".") or name.lower() in _CLUTTER


def some(names: Sequence[object], most: int = 5) -> str:
    """Returns the first few names for a message, and the number of the rest."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def list_photos(
    folder: epath.PathLike, is_photo: IsPhoto = photos.is_photo
) -> tuple[list[str], LeftOut]:
    """Returns the paths of the photos in and below a folder, sorted, and what else is there."""
    left_out = LeftOut()
    return _photos_below(_as_text(folder), is_photo, left_out), left_out


def list_classes(
    folder: epath.PathLike,
    exclude: Collection[epath.PathLike] = (),
    is_photo: IsPhoto = photos.is_photo,
) -> tuple[dict[str, list[str]], LeftOut]:
    """Returns the photos in and below each `folder/<class>/`, and what else is there.

    Classes and photos are sorted. A class's name is its folder's, in composed Unicode, with any
    byte that is not UTF-8 written as in "caf\\xe9". Folders in `exclude` are no classes.
    """
    classes: dict[str, list[str]] = {}
    left_out, excluded = LeftOut(), {os.path.realpath(path) for path in exclude}
    for path, kind in _entries(_as_text(folder)):
        if kind != "folder":
            _sort_file(path, kind, is_photo, left_out.loose, left_out)
        elif os.path.realpath(path) not in excluded:
            name = os.fsencode(os.path.basename(path)).decode(errors="backslashreplace")
            classes.setdefault(unicodedata.normalize("NFC", name), []).extend(
                _photos_below(path, is_photo, left_out)
            )
    return dict(sorted(classes.items())), left_out


def find_splits(folder: epath.PathLike) -> SplitFolders | None:
    """Returns the split folders in a folder, or None if it has none.

    A `train/` that holds only photos, beside other classes, is a class: the vehicle.
    """
    children = [epath.Path(path) for path, kind in _entries(_as_text(folder)) if kind == "folder"]

    def called(names: tuple[str, ...]) -> list[epath.Path]:
        return [child for name in names for child in children[::-1] if child.name.lower() == name]

    training, scoring = called(_TRAINING_FOLDERS), called(_SCORING_FOLDERS)
    if not training:
        return None
    others = [child for child in children if child not in (training[0], *scoring)]
    has_classes = any(kind == "folder" for _, kind in _entries(str(training[0])))
    is_divided = has_classes or (scoring and not others)
    return SplitFolders(training[0], scoring, others) if is_divided else None


def refuse_splits(folder: epath.PathLike) -> None:
    """Raises a `UsageError` if the folder holds a data set's splits where classes are expected."""
    splits = find_splits(folder)
    if splits and (splits.scoring or not splits.others):
        names = ", ".join(f"{split.name}/" for split in (splits.train, *splits.scoring))
        raise UsageError(
            f"{folder} holds a data set's splits ({names}), not classes. "
            f"Give one of them, such as {splits.train}."
        )


def _as_text(folder: epath.PathLike) -> str:
    return str(epath.Path(folder))


def _photos_below(folder: str, is_photo: IsPhoto, left_out: LeftOut) -> list[str]:
    """Follows links to folders, but none that leads back to where it has been, or above it."""
    found: list[str] = []
    visited = {str(parent) for parent in epath.Path(os.path.realpath(folder)).parents}

    def visit(parent: str) -> None:
        if (real := os.path.realpath(parent)) not in visited:
            visited.add(real)
            for path, kind in _entries(parent):
                if kind == "folder":
                    visit(path)
                else:
                    _sort_file(path, kind, is_photo, found, left_out)

    visit(folder)
    return sorted(found)


def _sort_file(path: str, kind: _Kind, is_photo: IsPhoto, found: list[str], rest: LeftOut) -> None:
    if kind == "file" and is_photo(path):
        found.append(path)
    else:
        (rest.dangling if kind == "dangling" else rest.other).append(path)


def _entries(folder: str) -> list[tuple[str, _Kind]]:
    """The path and kind of all that lies directly in a folder, without clutter, sorted."""
    try:
        entries = list(_bucket_entries(folder) if is_remote(folder) else _local_entries(folder))
    except OSError as error:
        raise UsageError(f"Cannot list {folder}: {error.strerror or 'no such folder'}.") from error
    return sorted((f"{folder}/{name}", kind) for name, kind in entries if not is_clutter(name))


def _local_entries(folder: str) -> Iterator[tuple[str, _Kind]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry.path):
                yield entry.name, "dangling"
            elif entry.is_dir():
                yield entry.name, "folder"
            else:
                yield entry.name, "file" if entry.is_file() else "special"


def _bucket_entries(folder: str) -> Iterator[tuple[str, _Kind]]:
    _, folders, names = next(iter(epath.Path(folder).walk()), (folder, [], []))
    yield from ((name.rstrip("/"), "folder") for name in folders)
    yield from ((name, "file") for name in names if name)
