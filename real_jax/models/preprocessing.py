"""How an image becomes a network's input."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    import jax


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Resizes the shorter side, crops the centre, then standardises each channel.

    Attributes:
        size: The side of the square that the network sees.
        resize: The shorter side before the crop.
        mean: What is subtracted from each channel, for pixels in [0, 1].
        std: What each channel is then divided by.
        interpolation: "bilinear" or "bicubic".
        crop: Where the crop starts if its margins are unequal: "round" is torchvision's rule and
            "floor" that of transformers. "stretch" resizes both sides to `size` instead.
    """

    size: int
    resize: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: str = "bilinear"
    crop: str = "round"

    @property
    def resampling(self) -> Image.Resampling:
        """Pillow's name for the interpolation."""
        return Image.Resampling[self.interpolation.upper()]

    def fit(self, image: Image.Image) -> np.ndarray:
        """Returns an RGB image as uint8 [size, size, 3]."""
        if image.size != (self.size, self.size) or self.resize != self.size:
            width, height = (
                self.size if self.crop == "stretch" else side * self.resize // min(image.size)
                for side in image.size
            )
            image = image.resize((width, height), self.resampling)
            margins = ((side - self.size) / 2 for side in image.size)
            left, top = (int(m) if self.crop == "floor" else round(m) for m in margins)
            image = image.crop((left, top, left + self.size, top + self.size))
        return np.asarray(image)

    def standardise(self, pixels: "jax.Array") -> "jax.Array":
        """Returns pixels in [0, 1] as the network's input."""
        return (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
