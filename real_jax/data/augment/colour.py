"""Colour changes to one image [height, width, 3] with values from 0 to 1."""

import jax
import jax.numpy as jnp
import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def grey(image: jax.Array) -> jax.Array:
    return (image * _LUMA).sum(axis=-1, keepdims=True)


def away_from(origin: jax.Array | float, image: jax.Array, strength: jax.Array) -> jax.Array:
    """A strength of -1 gives `origin`, and 0 the image."""
    return jnp.clip(image + strength * (image - origin), 0, 1)


def brighten(image: jax.Array, strength: jax.Array) -> jax.Array:
    return away_from(0.0, image, strength)


def add_contrast(image: jax.Array, strength: jax.Array) -> jax.Array:
    return away_from(grey(image).mean(), image, strength)


def saturate(image: jax.Array, strength: jax.Array) -> jax.Array:
    return away_from(grey(image), image, strength)


def shift_hue(image: jax.Array, turns: jax.Array) -> jax.Array:
    """Continuous at ties. dm_pix's tests `red == maximum`, and goes wrong under jax 0.11's jit."""
    red, green, blue = jnp.split(image, 3, axis=-1)
    value = image.max(axis=-1, keepdims=True)
    chroma = value - image.min(axis=-1, keepdims=True)
    unit = 1 / jnp.maximum(chroma, 1e-12)
    not_red = jnp.where(green >= blue, 2 + (blue - red) * unit, 4 + (red - green) * unit)
    sixths = jnp.where((red >= green) & (red >= blue), (green - blue) * unit, not_red)
    place = (sixths + 6 * turns + np.array([5, 3, 1], np.float32)) % 6
    return value - chroma * jnp.clip(jnp.minimum(place, 4 - place), 0, 1)
