"""The parts of a photo that a backbone is shown, so that it sees all of it, and in detail."""

import dataclasses

import numpy as np
from PIL import Image

from real_jax.models.preprocessing import Preprocessing

Box = tuple[float, float, float, float]  # Left, top, right and bottom, in pixels.

# The side of a view, as a share of the input size that the backbone was published with.
DETAILS = {"low": 7 / 16, "medium": 11 / 16, "high": 1.0}
DEFAULT_DETAIL = "high"
REDUCING_GAP = 3.0  # Pillow first averages blocks of a large photo, which is much faster.


def side_at(detail: str, published_side: int, patch: int) -> int:
    """Returns the side of a view, in whole patches, at one of `DETAILS`."""
    side = patch * round(DETAILS[detail] * published_side / patch)
    # DINOv2 takes any size, and with one patch fewer a side it is a seventh faster.
    return 210 if (side, patch) == (224, 14) else side


@dataclasses.dataclass(frozen=True)
class Views:
    """A rule that gives the boxes of a photo. Its features are the mean of those of its boxes.

    A photo is seen whole and in close-ups of its centre. A long photo would lose too much in one
    square, and is seen as a row of overlapping tiles instead.

    Attributes:
        close_ups: The side of each central square, as a share of the photo's shorter side.
        small_side: A photo with a shorter side below this has no detail for close-ups.
        long_ratio: A photo is long if one side is at least this many times the other.
        tiles: The number of tiles. They are square, unless squares would leave gaps.

    >>> Views().boxes(1200, 400)
    [(0.0, 0, 400.0, 400), (400.0, 0, 800.0, 400), (800.0, 0, 1200.0, 400)]
    """

    close_ups: tuple[float, ...] = (0.6, 0.38)
    small_side: int = 128
    long_ratio: float = 2.0
    tiles: int = 3

    @property
    def most(self) -> int:
        """The largest number of boxes that a photo gets."""
        return max(self.tiles, 1 + len(self.close_ups))

    def boxes(self, width: int, height: int) -> list[Box]:
        """Returns the boxes of a photo of this size. Together they cover it."""
        short, long = sorted((width, height))
        if long >= self.long_ratio * short:
            length = max(short, long / self.tiles)
            starts: list[float] = np.linspace(0, long - length, self.tiles).tolist()
            spans = [(start, min(start + length, long)) for start in starts]
            return [(a, 0, b, height) if width > height else (0, a, width, b) for a, b in spans]
        radii = [share * short / 2 for share in self.close_ups if short >= self.small_side]
        x, y = width / 2, height / 2
        return [(0, 0, width, height), *((x - r, y - r, x + r, y + r) for r in radii)]

    def cut(self, image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
        """Returns each box, resized to the backbone's square: uint8 [views, size, size, 3]."""
        size = (preprocessing.size, preprocessing.size)
        return np.stack(
            [
                np.asarray(image.resize(size, preprocessing.resampling, box, REDUCING_GAP))
                for box in self.boxes(*image.size)
            ]
        )
