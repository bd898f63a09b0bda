"""From a record to pixels: by Pillow in general, and by OpenCV for crops of plain JPEGs."""

import numpy as np
from PIL import Image

from real_jax.data.dataset import Record
from real_jax.data.images import photos
from real_jax.data.images.jpeg import as_plain_jpeg, opencv


def check(content: bytes, where: str) -> None:
    """Refuses a file that is no image or is cut short, at little cost for a plain JPEG."""
    if as_plain_jpeg(content) is None:
        photos.load(content, where)


class Original:
    """An image at its own size, (height, width). A plain JPEG is decoded only to be cut."""

    def __init__(self, record: Record, where: str) -> None:
        self._where = where
        jpeg = as_plain_jpeg(record) if isinstance(record, bytes) else None
        self._image = jpeg or np.asarray(photos.load(record, where))
        self.size = (jpeg.height, jpeg.width) if jpeg else np.asarray(self._image).shape[:2]

    def cut(self, boxes: np.ndarray, views: np.ndarray) -> None:
        """Fills `views` [n, side, side, 3] with the boxes [n, 4]. Outside the image is black."""
        cv2, side, listed = opencv(), views.shape[1], boxes.tolist()
        largest_scale = min(min(box[2:]) for box in listed) // side
        pixels, scale, profile = self._decode(
            largest_scale, rows=max(box[0] + box[2] for box in listed)
        )
        for (top, left, height, width), view in zip(listed, views, strict=True):
            edges = top, left, top + height, left + width
            crop = _crop(pixels, *(round(edge / scale) for edge in edges))
            # Bilinear sampling skips pixels beyond a factor of 2, so average blocks first.
            down, across = (max(1, length // side) for length in crop.shape[:2])
            if down > 1 or across > 1:
                crop = cv2.resize(crop, None, None, 1 / across, 1 / down, cv2.INTER_AREA)
            cv2.resize(crop, (side, side), view)
            if profile:  # Converting the view's colours costs a fraction of the whole image's.
                tagged = Image.fromarray(view)
                tagged.info["icc_profile"] = profile
                view[:] = photos.load(tagged)

    def _decode(self, largest_scale: int, rows: int) -> tuple[np.ndarray, int, bytes | None]:
        """The pixels, the factor by which the decoder shrank them, and their colour profile."""
        if isinstance(self._image, np.ndarray):
            return self._image, 1, None
        scale = max(factor for factor in (1, 2, 4, 8) if factor <= max(1, largest_scale))
        if (pixels := self._image.decode(scale, rows)) is None:
            return np.asarray(photos.load(self._image.content, self._where)), 1, None
        return pixels, scale, self._image.profile


def _crop(pixels: np.ndarray, top: int, left: int, bottom: int, right: int) -> np.ndarray:
    margin = max(0, -top, -left, bottom - len(pixels), right - pixels.shape[1])
    if margin:
        pixels = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)))
    return pixels[top + margin : bottom + margin, left + margin : right + margin]
