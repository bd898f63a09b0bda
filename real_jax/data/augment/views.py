"""Augmentation on the device, drawn for each image and view."""

import dataclasses

import jax
import jax.numpy as jnp

from real_jax.data.augment import colour
from real_jax.data.augment.trivial_augment import trivial_augment
from real_jax.models.preprocessing import Preprocessing


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """What follows the crop.

    Attributes:
        flip: Whether half of the views are mirrored.
        colour: Whether SimSiam's colour jitter and greying apply.
        blur: The share of views that are blurred.
        trivial: Whether TrivialAugment applies.
    """

    flip: bool = True
    colour: bool = False
    blur: float = 0.0
    trivial: bool = False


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
        image = jnp.where(grey < 0.2, colour.grey(image), image)
    if augmentation.blur:
        image = jnp.where(blur < augmentation.blur, _blur(image, 0.1 + 1.9 * blur_radius), image)
    if augmentation.trivial:
        image = trivial_augment(jax.random.fold_in(key, 1), image)
    return image


def _jitter(
    image: jax.Array,
    brightness: jax.Array,
    contrast: jax.Array,
    saturation: jax.Array,
    hue: jax.Array,
) -> jax.Array:
    """SimSiam's, for strengths in [-1, 1]."""
    image = colour.brighten(image, 0.4 * brightness)
    image = colour.add_contrast(image, 0.4 * contrast)
    image = colour.saturate(image, 0.4 * saturation)
    return colour.shift_hue(image, 0.1 * hue)


def _blur(image: jax.Array, sigma: jax.Array) -> jax.Array:
    """As two matrix products, since a convolution with one kernel an image is slow."""
    position = jnp.arange(len(image))
    weights = jax.nn.softmax(-0.5 * ((position[:, None] - position) / sigma) ** 2)
    return jnp.einsum("ah,bw,hwc->abc", weights, weights, image)
