"""The preprocessing that timm's and transformers' configuration files describe."""

import math
from collections.abc import Mapping
from typing import Any

from PIL import Image

from real_jax.models.preprocessing import Preprocessing

Config = Mapping[str, Any]

_LEAST_UNCROPPED_SIZE = 384  # From here on, the processor of ConvNeXt and ResNet crops nothing.


def from_timm(settings: Config) -> Preprocessing:
    """Returns the preprocessing of a `pretrained_cfg`."""
    size = settings["input_size"][-1]
    resize = math.floor(size / settings.get("crop_pct", 1))
    mean, std = tuple(settings["mean"]), tuple(settings["std"])
    return Preprocessing(size, resize, mean, std, settings.get("interpolation", "bilinear"))


def from_transformers(processor: Config) -> Preprocessing:
    """Returns the preprocessing of an image processor that crops a square or stretches to one."""
    if "crop_pct" in processor:
        size = _side(processor["size"], "shortest_edge")
        crops = size < _LEAST_UNCROPPED_SIZE
        resize = int(size / processor["crop_pct"]) if crops else size
    else:
        crops = processor.get("do_center_crop", False)
        size = _side(processor["crop_size" if crops else "size"], "height", "width")
        resize = _side(processor["size"], "shortest_edge") if crops else size
    does_all = all(processor.get(f"do_{step}", True) for step in ("resize", "rescale", "normalize"))
    if not (does_all and math.isclose(processor.get("rescale_factor", 1 / 255), 1 / 255)):
        raise ValueError("its preprocessing does not resize, rescale by 1/255 and normalise")
    return Preprocessing(
        size,
        resize,
        tuple(processor["image_mean"]),
        tuple(processor["image_std"]),
        Image.Resampling(processor.get("resample", Image.Resampling.BILINEAR)).name.lower(),
        "floor" if crops else "stretch",
    )


def _side(size: int | Config, *keys: str) -> int:
    sides = {size} if isinstance(size, int) else {size.get(key) for key in keys}
    if len(sides) > 1 or not (side := sides.pop()):
        raise ValueError(f"its preprocessing has the size {size}, where one side is expected")
    return side
