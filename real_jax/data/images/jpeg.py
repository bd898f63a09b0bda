"""Plain JPEGs, decoded by OpenCV no larger and no further down than a crop needs."""

import dataclasses
import functools
import io
import struct
from types import ModuleType

import numpy as np

from real_jax.data.images import photos, pixels

_START, _END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _RESTART_INTERVAL, _SCAN = b"\xff\xc0", b"\xff\xdd", b"\xff\xda"
_BLOCK_ROWS = 16


@functools.cache
def opencv() -> ModuleType:
    """Returns the `cv2` module."""
    import cv2  # Only training on full-size images needs it.

    cv2.setNumThreads(0)  # The loader's own workers fill the cores.
    return cv2


@dataclasses.dataclass(frozen=True)
class PlainJpeg:
    """A whole, upright JPEG in RGB or grey.

    Attributes:
        content: The file.
        height: In pixels.
        width: In pixels.
        channels: 1 or 3.
        header_length: Where the data of its first scan starts.
        profile: Its colour profile, if that is not sRGB. `decode` does not apply it.
    """

    content: bytes
    height: int
    width: int
    channels: int
    header_length: int
    profile: bytes | None

    def decode(self, scale: int, rows: int) -> np.ndarray | None:
        """Returns at least the top `rows` rows, shrunk by 1, 2, 4 or 8, or None if damaged."""
        cv2 = opencv()
        flags = getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{scale}") if scale > 1 else 0
        flags |= cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        return cv2.imdecode(self._cut_after(rows + _BLOCK_ROWS), flags)

    def _cut_after(self, rows: int) -> np.ndarray:
        """The file with a smaller height in its header, at which the decoder stops.

        The rows left over must hold no marker, or libjpeg prints a warning. So the end marker is
        blanked, and files with restart markers or several scans stay as they are.
        """
        header, content = self.content[: self.header_length], np.frombuffer(self.content, np.uint8)
        sizes = struct.pack(">HBHH", 8 + 3 * self.channels, 8, self.height, self.width)
        frame = header.rfind(_BASELINE_FRAME + sizes)
        is_one_scan = header[-8 - 2 * self.channels :].startswith(_SCAN)
        if rows >= self.height or frame < 0 or not is_one_scan or _RESTART_INTERVAL in header:
            return content
        shorter = np.concatenate([content[: -len(_END)], np.zeros(_BLOCK_ROWS, np.uint8)])
        shorter[frame + 5 : frame + 7] = divmod(rows, 256)
        return shorter


def as_plain_jpeg(content: bytes) -> PlainJpeg | None:
    """Reads only the header, and returns None for any file that must be left to `photos.load`."""
    if not (content.startswith(_START) and content.endswith(_END)):
        return None
    try:
        header = photos.open_header(file := io.BytesIO(content))
        header_length, profile = file.tell(), None
        if header.mode == "RGB" and not pixels.is_plain(header):
            profile = header.info.pop("icc_profile", None)
        if not pixels.is_plain(header):
            return None
    except (OSError, SyntaxError, ValueError):
        return None
    return PlainJpeg(content, header.height, header.width, len(header.mode), header_length, profile)
