"""Finding image files, and reading them as people have them."""

import functools
import importlib.util
import io
import os
import unicodedata
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from etils import epath
from PIL import Image, ImageOps

from real_jax.support.errors import UsageError
from real_jax.support.files import is_remote

_HEIC_SUFFIXES = (".heic", ".heif")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"),
    *_HEIC_SUFFIXES,
}
MAX_PIXELS = 160_000_000
MAX_ASPECT_RATIO = 100  # Resizing the shorter side multiplies the longer one too.

_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"
# Pillow's other readers include some that start programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def is_photo(path: str) -> bool:
    return path[path.rfind(".") :].lower() in SUFFIXES


def find_files(folder: epath.Path) -> list[str]:
    """The paths of all files in and below a folder, without clutter, sorted."""
    paths = []
    for parent, folders, names in _walk_bucket(folder) if is_remote(folder) else _walk(str(folder)):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        paths += [f"{parent}/{name}" for name in names if not is_clutter(name)]
    return sorted(paths)


def find_photos(folder: epath.Path) -> list[str]:
    """The paths of the images in and below a folder, sorted."""
    return [path for path in find_files(folder) if is_photo(path)]


def find_classes(folder: epath.Path) -> dict[str, list[str]]:
    """The images of `folder/<class>/`, by class name in composed Unicode, sorted."""
    classes: dict[str, list[str]] = {}
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not is_clutter(child.name):
            name = unicodedata.normalize("NFC", child.name)
            classes.setdefault(name, []).extend(find_photos(child))
    return dict(sorted(classes.items()))


def _walk_bucket(folder: epath.Path) -> Iterator[tuple[str, list[str], list[str]]]:
    for parent, folders, names in folder.walk():  # Through fsspec, `parent` lacks the scheme.
        yield f"gs://{str(parent).removeprefix('gs://')}", folders, names


def _walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Follows links to folders, but none that leads back to where it has been, or above it."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"Cannot list {error.filename}: {error.strerror}.") from error

    visited = {str(parent) for parent in epath.Path(os.path.realpath(folder)).parents}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
        else:
            visited.add(real)
            yield parent, folders, names


def load(photo: Any) -> Image.Image:
    """Returns a path, a file's bytes, a PIL image or an array as an upright RGB image."""
    if isinstance(photo, str | os.PathLike):
        return read(os.fspath(photo))
    if isinstance(photo, bytes):
        return decode(photo, "The bytes")
    return as_rgb(photo if isinstance(photo, Image.Image) else Image.fromarray(photo))


def read(path: str) -> Image.Image:
    """A local image file, as `decode` gives it."""
    if not os.path.isfile(path):
        raise UsageError(f"{path} is not a file.")
    return _open(path, path)


def decode(content: bytes, where: str) -> Image.Image:
    """An image file's first or primary frame, as `as_rgb` gives it. An error names it `where`."""
    return _open(io.BytesIO(content), where)


def as_rgb(image: Image.Image) -> Image.Image:
    """Upright, with 8 bits a channel, and on white where it is transparent."""
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)
    if max(image.size) > MAX_ASPECT_RATIO * min(image.size):
        raise ValueError(f"one side is more than {MAX_ASPECT_RATIO} times the other")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # `convert` would clip it to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its pixels are signed or 32-bit numbers, whose range is unknown")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _open(file: str | BinaryIO, where: str) -> Image.Image:
    try:
        with Image.open(file, formats=_formats()) as image:
            return as_rgb(image)
    except Exception as error:  # Decoders raise many kinds on damaged files.
        cause = str(error).strip().rstrip(".")
        if isinstance(error, Image.UnidentifiedImageError):
            cause = "it is damaged, or in no supported format"
        if isinstance(error, Image.DecompressionBombError):
            cause = _TOO_LARGE
        if where.lower().endswith(_HEIC_SUFFIXES) and "HEIF" not in _formats():
            cause = "HEIC needs the extra real_jax[heic]"
        raise UsageError(f"{where} cannot be read as an image: {cause}.") from error


@functools.cache
def _formats() -> list[str]:
    if importlib.util.find_spec("pillow_heif"):
        importlib.import_module("pillow_heif").register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]
