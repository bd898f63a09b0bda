"""Finding image files, and reading them as people have them."""

import io
import unicodedata

from etils import epath
from PIL import Image, ImageOps

from real_jax.errors import UsageError

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def find_photos(folder: epath.Path) -> list[str]:
    """The paths of the images in and below a folder, sorted."""
    paths = []
    for parent, folders, names in folder.walk():
        folders[:] = [name for name in folders if not is_clutter(name)]
        prefix = str(parent)
        paths += [
            f"{prefix}/{name}"
            for name in names
            if not is_clutter(name) and name[name.rfind(".") :].lower() in SUFFIXES
        ]
    return sorted(paths)


def find_classes(folder: epath.Path) -> dict[str, list[str]]:
    """The images of `folder/<class>/`, by class name in composed Unicode, sorted."""
    classes: dict[str, list[str]] = {}
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not is_clutter(child.name):
            name = unicodedata.normalize("NFC", child.name)
            classes.setdefault(name, []).extend(find_photos(child))
    return dict(sorted(classes.items()))


def decode(content: bytes, where: str) -> Image.Image:
    """An image file's content, upright and in RGB. An error names it as `where`."""
    try:
        return ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"{where} cannot be read as an image. Replace or remove it.") from error
