"""Reading photos as people have them. Loader processes import this, so it must not import JAX."""

import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import threading
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from real_jax.data.images import pixels
from real_jax.support.errors import UsageError

_HEIC_SUFFIXES = (".heic", ".heif", ".hif")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", *_HEIC_SUFFIXES),
}
MAX_PIXELS = 256_000_000
MAX_ASPECT_RATIO = 100  # Resizing the shorter side multiplies the longer one too.

_MAX_PROFILE_BYTES = 2**25
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels"
# Pillow's other readers include some that start programs.
_FORMATS = ("PHOTO_JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM", "HEIF")
_PILLOW_LIMITS = threading.Lock()


def is_photo(path: str) -> bool:
    """Tells whether the file's suffix is that of a supported format."""
    return path[path.rfind(".") :].lower() in SUFFIXES


def load(photo: Any, where: str = "The image", *, as_format_1: bool = False) -> Image.Image:
    """Returns a photo as a person would see it: upright, in 8-bit sRGB, at its own size.

    Args:
        photo: A local path, a file's bytes, a binary file, a PIL image, or an array [height, width]
            or [height, width, channels]. Of several frames, the first or primary one is taken.
        where: What an error calls the photo, unless it is a path.
        as_format_1: Whether to give the pixels by which a model of format 1 knows the photo.

    Raises:
        UsageError: If it cannot be read. The message is one short line.
    """
    if isinstance(photo, str | os.PathLike):
        where = photo = os.fsdecode(photo)
        if not os.path.isfile(photo):
            raise UsageError(f"{photo:.300} is not a file.")
    try:
        with contextlib.ExitStack() as stack:
            if isinstance(photo, str):
                photo = stack.enter_context(open(photo, "rb"))
            image = _decoded(photo, restore_bits=not as_format_1)
            return pixels.as_in_format_1(image) if as_format_1 else pixels.as_seen(image)
    except Exception as error:  # Decoders raise many kinds on damaged files.
        raise UsageError(f"{where} cannot be read as an image: {_cause(error, where)}.") from error


def identity(image: Image.Image) -> bytes:
    """Returns the SHA-256 of the size and of all pixels of what `load` returned."""
    sha = hashlib.sha256(b"%dx%d:" % image.size)
    rows = max(1, 2**20 // image.width)  # In strips, so that a large photo is not copied whole.
    for top in range(0, image.height, rows):
        sha.update(image.crop((0, top, image.width, min(top + rows, image.height))).tobytes())
    return sha.digest()


def open_header(file: BinaryIO) -> Image.Image:
    """Opens an image file under our limits. As a rule, no pixel is decoded yet."""
    formats = _formats()
    # Pillow's own limits are global, so they are ours only for this moment.
    with _PILLOW_LIMITS:
        most_pixels, most_bytes = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
        Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = None, _MAX_PROFILE_BYTES
        try:
            image = _of_allowed_size(Image.open(file, formats=formats))
            if image.format == "TIFF" and image.width * image.height > (most_pixels or MAX_PIXELS):
                image.load()  # This reader checks the limit again when it decodes.
            return image
        finally:
            Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = most_pixels, most_bytes


def _decoded(photo: Any, restore_bits: bool) -> Image.Image:
    if isinstance(photo, bytes | bytearray | memoryview):
        photo = io.BytesIO(photo)
    if isinstance(photo, Image.Image):
        image = _of_allowed_size(photo)
    elif hasattr(photo, "__dlpack__"):  # An array of NumPy, JAX or PyTorch.
        image = _of_allowed_size(_from_array(np.asarray(photo)))
    elif hasattr(photo, "read"):
        image = open_header(photo)
        image.load()
        if restore_bits and _may_have_lost_bits(image):
            _restore_bits(image, photo)
    else:
        kind = type(photo).__name__
        raise ValueError(f"it is a {kind}, and not a path, bytes, a PIL image or an array")
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, so their range is unknown")
    image.load()
    return image


def _of_allowed_size(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)
    if max(image.size) > MAX_ASPECT_RATIO * min(image.size) or not image.width:
        raise ValueError(f"one side is more than {MAX_ASPECT_RATIO} times the other")
    return image


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise ValueError(f"its shape is {array.shape}, and not (height, width, 1, 3 or 4 channels)")
    if array.dtype.kind in "fb" and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * np.float32(255)).astype(np.uint8)
    if array.dtype.kind not in "iu":
        raise ValueError(f"its values are {array.dtype}: give integers, or floats from 0 to 1")
    array = pixels.eight_bits(array)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _may_have_lost_bits(image: Image.Image) -> bool:
    """Pillow keeps the upper byte of 16-bit colour, which leaves 10 to 14 bits nearly black."""
    if image.format not in ("PNG", "TIFF", "PPM") or image.mode not in ("RGB", "RGBA"):
        return False
    extrema: Any = image.getextrema()
    return all(highest < 64 for _, highest in extrema[:3])


def _restore_bits(image: Image.Image, file: BinaryIO) -> None:
    import cv2  # Slow to import, and rarely needed.

    file.seek(0)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    deep = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if deep is not None and deep.dtype == np.uint16:
        restored = np.array(image)
        restored[..., :3] = pixels.eight_bits(deep)
        image.paste(Image.fromarray(restored))


def _cause(error: Exception, where: str) -> str:
    if not isinstance(error, Image.UnidentifiedImageError):
        return f"{getattr(error, 'strerror', None) or error!s:.200}".strip(" \n.") or repr(error)
    if where.lower().endswith(_HEIC_SUFFIXES) and "HEIF" not in _formats():
        return "HEIC needs the extra real_jax[heic]"
    return "it is damaged, or in no supported format"


class _Jpeg(JpegImagePlugin.JpegImageFile):
    def _read_dpi_from_exif(self) -> None:
        """We need no resolution, and Pillow refuses the whole file if that field is mistyped."""


@functools.cache
def _formats() -> list[str]:
    if importlib.util.find_spec("pillow_heif"):
        importlib.import_module("pillow_heif").register_heif_opener()
    Image.init()
    Image.register_open("PHOTO_JPEG", _Jpeg, Image.OPEN["JPEG"][1])
    return [name for name in _FORMATS if name in Image.OPEN]
