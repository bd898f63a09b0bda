"""From a record to pixels: by Pillow in general, and by OpenCV for crops of plain JPEGs."""

import io

import numpy as np
from PIL import ExifTags, Image

from real_jax.data import photos
from real_jax.data.dataset import Record

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


def open_image(record: Record, where: str) -> Image.Image:
    if isinstance(record, bytes):
        return photos.decode(record, where)
    return Image.fromarray(record).convert("RGB")


def check(content: bytes, where: str) -> None:
    """Refuses a file that is no image or is cut short, at little cost for a plain JPEG."""
    if _plain_jpeg_size(content) is None:
        photos.decode(content, where)


class Original:
    """An image at its own size, (height, width). A plain JPEG is decoded only to be cut."""

    def __init__(self, record: Record, where: str) -> None:
        self._where = where
        size = _plain_jpeg_size(record) if isinstance(record, bytes) else None
        self._record = record if size else np.asarray(open_image(record, where))
        self.size = size or np.shape(self._record)[:2]

    def cut(self, boxes: np.ndarray, views: np.ndarray) -> None:
        """Fills `views` [n, side, side, 3] with the boxes [n, 4]. Outside the image is black."""
        import cv2  # Only training on full-size images needs it.

        side, listed = views.shape[1], boxes.tolist()
        pixels, scale = self._decode(min(min(box[2:]) for box in listed) // side)
        for (top, left, height, width), view in zip(listed, views, strict=True):
            edges = top, left, top + height, left + width
            crop = _crop(pixels, *(round(edge / scale) for edge in edges))
            # Bilinear sampling skips pixels beyond a factor of 2, so average blocks first.
            down, across = (max(1, length // side) for length in crop.shape[:2])
            if down > 1 or across > 1:
                crop = cv2.resize(crop, None, None, 1 / across, 1 / down, cv2.INTER_AREA)
            cv2.resize(crop, (side, side), view)

    def _decode(self, excess: int) -> tuple[np.ndarray, int]:
        """The pixels, and the factor, at most `excess`, by which the decoder shrank them."""
        import cv2

        if not isinstance(self._record, bytes):
            return self._record, 1
        scale = max(factor for factor in (1, 2, 4, 8) if factor <= max(1, excess))
        flags = getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{scale}") if scale > 1 else 0
        flags |= cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = cv2.imdecode(np.frombuffer(self._record, np.uint8), flags)
        if pixels is None:
            return np.asarray(photos.decode(self._record, self._where)), 1
        return pixels, scale


def _crop(pixels: np.ndarray, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    margin = max(0, -top, -left, bottom - len(pixels), right - pixels.shape[1])
    if margin:
        pixels = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)))
    return pixels[top + margin : bottom + margin, left + margin : right + margin]


def _plain_jpeg_size(content: bytes) -> tuple[int, int] | None:
    """From the header, if this is a whole, upright JPEG in RGB or grey."""
    if not (content.startswith(_JPEG_START) and content.endswith(_JPEG_END)):
        return None
    try:
        header = Image.open(io.BytesIO(content))
        is_upright = "exif" not in header.info and "xmp" not in header.info
        is_upright = is_upright or header.getexif().get(ExifTags.Base.Orientation, 1) == 1
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    short, long = sorted(header.size)
    is_allowed = short * long <= photos.MAX_PIXELS and long <= short * photos.MAX_ASPECT_RATIO
    is_plain = is_upright and is_allowed and header.mode in ("RGB", "L")
    return (header.height, header.width) if is_plain else None
