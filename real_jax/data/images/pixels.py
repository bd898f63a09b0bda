"""From a decoded image to the 8-bit sRGB picture that a person would see."""

import functools
import io
import itertools

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SENSOR_BITS = (8, 10, 12, 14, 16)
_NEARLY_WHITE = 232


def as_seen(image: Image.Image) -> Image.Image:
    """Returns the image upright, in 8-bit sRGB, and on a ground where it is transparent."""
    turn, profile = _turn(image), image.info.get("icc_profile")
    seen = image
    if image.mode.startswith("I"):
        seen = Image.fromarray(eight_bits(np.asarray(image)))
        if image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0:  # White is zero.
            seen = ImageOps.invert(seen)
    alpha = seen.convert("RGBA").getchannel("A") if seen.has_transparency_data else None
    seen = _in_srgb(seen, profile)
    if alpha is not None:
        seen = Image.composite(seen, Image.new("RGB", seen.size, _ground(seen, alpha)), alpha)
    if turn is not None:
        seen = seen.transpose(turn)
    if seen is not image:
        seen.info = {}  # Or a second call would turn it, and convert its colours, again.
    return seen


def as_in_format_1(image: Image.Image) -> Image.Image:
    """Returns the pixels by which a model of format 1 knows this image."""
    if image.mode == "I":  # Format 1 refused these, so it holds none.
        return as_seen(image)
    turn = _turn(image)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return (image if turn is None else image.transpose(turn)).convert("RGB")


def is_plain(header: Image.Image) -> bool:
    """Tells whether an opened JPEG is seen as it is stored, so that any decoder will do."""
    return (
        header.mode in ("RGB", "L")
        and _turn(header) is None
        and _transform(header.info.get("icc_profile"), header.mode) is None
    )


def eight_bits(values: np.ndarray) -> np.ndarray:
    """Returns the highest 8 bits in use, since cameras store 10, 12 or 14 bits in 16."""
    used = int(values.max()).bit_length()
    if values.min() < 0 or used > _SENSOR_BITS[-1]:
        raise ValueError(
            "its pixels are negative or of more than 16 bits, so their range is unknown"
        )
    return (values >> min(bits for bits in _SENSOR_BITS if bits >= used) - 8).astype(np.uint8)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` also rewrites the EXIF, and fails on any mistyped field."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged EXIF raises many kinds, and viewers pass over it too.
        return None


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.mode != mode:
        image = (image.convert("RGBA") if image.has_transparency_data else image).convert(mode)
    if transform := _transform(profile, mode):
        return transform.apply(image)
    return image if mode == "RGB" else image.convert("RGB")


@functools.lru_cache(maxsize=256)
def _transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is unusable, as viewers then assume sRGB, or if it is sRGB."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    # sRGB has many profiles, which differ by rounding. A tagged copy must stay the same photo.
    colours = [*itertools.product(range(0, 256, 17), repeat=Image.getmodebands(mode))]
    chart = Image.frombytes(mode, (len(colours), 1), np.array(colours, np.uint8).tobytes())
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


def _ground(image: Image.Image, alpha: Image.Image) -> str:
    """White, as for most product photos, unless much of the art would vanish on it."""
    counts = image.convert("L").histogram(mask=alpha)
    return "grey" if 4 * sum(counts[_NEARLY_WHITE:]) > sum(counts) else "white"
