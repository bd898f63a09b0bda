"""TrivialAugment in its wide form (Müller and Hutter, arXiv 2103.10158).

Each view gets one of 14 changes, at a uniform strength. Under `vmap` every view pays for every
branch, so the five geometric changes share one warp.
"""

import jax
import jax.numpy as jnp

from real_jax.data.augment import colour

NUM_CHANGES = 14
_MOST_DEGREES = 135
_MOST_SHIFT = 32  # Pixels, at any image size.


def trivial_augment(key: jax.Array, image: jax.Array) -> jax.Array:
    choice_key, strength_key = jax.random.split(key)
    choice = jax.random.randint(choice_key, (), 0, NUM_CHANGES)
    return change(image, choice, jax.random.uniform(strength_key, minval=-1, maxval=1))


def change(image: jax.Array, choice: jax.Array, strength: jax.Array) -> jax.Array:
    """`strength` lies in [-1, 1]."""
    levels = jnp.round(255 * image).astype(jnp.int32)
    lost_bits = jnp.round(6 * abs(strength)).astype(jnp.int32)
    low, high = image.min(axis=(0, 1)), image.max(axis=(0, 1))
    changed = [
        image,
        colour.brighten(image, strength),
        colour.saturate(image, strength),
        colour.add_contrast(image, strength),
        colour.away_from(_smooth(image), image, strength),
        (levels >> lost_bits << lost_bits) / 255,
        jnp.where(image >= 1 - abs(strength), 1 - image, image),
        jnp.where(high > low, (image - low) / jnp.maximum(high - low, 1e-6), image),
        jax.vmap(_equalise, -1, -1)(levels) / 255,
    ]
    strengths = strength * (choice == jnp.arange(len(changed), NUM_CHANGES))
    return jax.lax.select_n(jnp.minimum(choice, len(changed)), *changed, _warp(image, *strengths))


def _smooth(image: jax.Array) -> jax.Array:
    """Pillow's SMOOTH filter, which leaves the border alone."""
    rows = image[:-2] + image[1:-1] + image[2:]
    window = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
    return image.at[1:-1, 1:-1].set((window + 4 * image[1:-1, 1:-1]) / 13)


def _equalise(levels: jax.Array) -> jax.Array:
    counts = jnp.bincount(levels.ravel(), length=256)
    step = (levels.size - counts[levels.max()]) // 255
    table = (counts.cumsum() - counts + step // 2) // jnp.maximum(step, 1)
    return jnp.where(step > 0, jnp.minimum(table, 255)[levels], levels)


def _warp(
    image: jax.Array,
    shear_x: jax.Array,
    shear_y: jax.Array,
    shift_x: jax.Array,
    shift_y: jax.Array,
    turn: jax.Array,
) -> jax.Array:
    """About the centre, from the nearest pixel; what comes from outside the image is black."""
    centre, angle = (len(image) - 1) / 2, jnp.deg2rad(_MOST_DEGREES * turn)
    y, x = jnp.indices(image.shape[:2]) - centre
    rows = jnp.cos(angle) * y + (jnp.sin(angle) + shear_y) * x + _MOST_SHIFT * shift_y
    columns = jnp.cos(angle) * x + (shear_x - jnp.sin(angle)) * y + _MOST_SHIFT * shift_x
    sources = tuple(jnp.round(axis + centre).astype(jnp.int32) for axis in (rows, columns))
    return image.at[sources].get(mode="fill", fill_value=0, wrap_negative_indices=False)
