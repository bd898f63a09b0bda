"""Augmentation on the device, drawn for each image and view."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from real_jax.preprocessing import Preprocessing

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """What follows the crop.

    Attributes:
        flip: Whether half of the views are mirrored.
        colour: Whether SimSiam's colour jitter and greying apply.
        blur: The share of views that are blurred.
    """

    flip: bool = True
    colour: bool = False
    blur: float = 0.0


def augment(
    key: jax.Array,
    image: jax.Array,
    boxes: jax.Array | None,
    augmentation: Augmentation,
    preprocessing: Preprocessing,
) -> jax.Array:
    """One image of a `Batch` as the network's input, [views, size, size, 3]."""
    views = image.astype(jnp.float32) / 255
    if boxes is not None:
        views = jax.vmap(crop, (None, 0, None))(views, boxes, preprocessing.size)
    keys = jax.random.split(key, len(views))
    return preprocessing.standardise(jax.vmap(_distort, (0, 0, None))(keys, views, augmentation))


def crop(image: jax.Array, box: jax.Array, size: int) -> jax.Array:
    """The box resized to a square; what lies outside the image is black."""
    scale = size / box[2:]
    shape = (size, size, image.shape[-1])
    return jax.image.scale_and_translate(image, shape, (0, 1), scale, -box[:2] * scale, "linear")


def _distort(key: jax.Array, image: jax.Array, augmentation: Augmentation) -> jax.Array:
    flip, jitter, grey, blur, blur_radius, *strengths = jax.random.uniform(key, (9,))
    if augmentation.flip:
        image = jnp.where(flip < 0.5, image[:, ::-1], image)
    if augmentation.colour:
        image = jnp.where(jitter < 0.8, _jitter(image, *(2 * s - 1 for s in strengths)), image)
        image = jnp.where(grey < 0.2, _grey(image), image)
    if augmentation.blur:
        image = jnp.where(blur < augmentation.blur, _blur(image, 0.1 + 1.9 * blur_radius), image)
    return image


def _grey(image: jax.Array) -> jax.Array:
    return (image * _LUMA).sum(axis=-1, keepdims=True)


def _jitter(
    image: jax.Array,
    brightness: jax.Array,
    contrast: jax.Array,
    saturation: jax.Array,
    hue: jax.Array,
) -> jax.Array:
    """Strengths lie in [-1, 1]. The first three are SimSiam's blends."""

    def away_from(origin: jax.Array | float, image: jax.Array, strength: jax.Array) -> jax.Array:
        return jnp.clip(image + 0.4 * strength * (image - origin), 0, 1)

    image = away_from(0.0, image, brightness)
    image = away_from(_grey(image).mean(), image, contrast)
    image = away_from(_grey(image), image, saturation)
    return _shift_hue(image, 0.1 * hue)


def _shift_hue(image: jax.Array, turns: jax.Array) -> jax.Array:
    """Continuous at ties. dm_pix's tests `red == maximum`, and goes wrong under jax 0.11's jit."""
    red, green, blue = jnp.split(image, 3, axis=-1)
    value = image.max(axis=-1, keepdims=True)
    chroma = value - image.min(axis=-1, keepdims=True)
    unit = 1 / jnp.maximum(chroma, 1e-12)
    not_red = jnp.where(green >= blue, 2 + (blue - red) * unit, 4 + (red - green) * unit)
    sixths = jnp.where((red >= green) & (red >= blue), (green - blue) * unit, not_red)
    place = (sixths + 6 * turns + np.array([5, 3, 1], np.float32)) % 6
    return value - chroma * jnp.clip(jnp.minimum(place, 4 - place), 0, 1)


def _blur(image: jax.Array, sigma: jax.Array) -> jax.Array:
    """As two matrix products, since a convolution with one kernel an image is slow."""
    position = jnp.arange(len(image))
    weights = jax.nn.softmax(-0.5 * ((position[:, None] - position) / sigma) ** 2)
    return jnp.einsum("ah,bw,hwc->abc", weights, weights, image)
