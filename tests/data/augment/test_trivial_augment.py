"""Each change against Pillow's."""

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from real_jax.data.augment.trivial_augment import NUM_CHANGES, change, trivial_augment

PIXELS = np.random.default_rng(0).integers(30, 200, size=(48, 48, 3), dtype=np.uint8)
IMAGE = Image.fromarray(PIXELS)


def affine(*coefficients):
    return IMAGE.transform(IMAGE.size, Image.Transform.AFFINE, coefficients)


def by_pillow(strength):
    enhancers = ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast
    return [
        IMAGE,
        *(e(IMAGE).enhance(1 + strength) for e in (*enhancers, ImageEnhance.Sharpness)),
        ImageOps.posterize(IMAGE, 8 - round(6 * abs(strength))),
        ImageOps.solarize(IMAGE, 255 * (1 - abs(strength))),
        ImageOps.autocontrast(IMAGE),
        ImageOps.equalize(IMAGE),
        affine(1, strength, -24 * strength, 0, 1, 0),
        affine(1, 0, 0, strength, 1, -24 * strength),
        affine(1, 0, 32 * strength, 0, 1, 0),
        affine(1, 0, 0, 0, 1, 32 * strength),
        IMAGE.rotate(135 * strength),
    ]


@pytest.mark.parametrize("strength", [-0.83, 0.37])
def test_each_change_is_pillow_s(strength):
    ours = jax.jit(jax.vmap(change, (None, 0, None)))(
        PIXELS / 255, np.arange(NUM_CHANGES), strength
    )
    errors = np.abs(255 * np.asarray(ours) - np.array(by_pillow(strength)))
    # A pixel halfway between two sources may take either.
    assert np.flatnonzero((errors > 2).mean(axis=(1, 2, 3)) > 0.002).tolist() == []


def test_every_view_draws_its_own_change():
    keys = jax.random.split(jax.random.key(0), 700)
    views = np.asarray(jax.jit(jax.vmap(trivial_augment, (0, None)))(keys, PIXELS / 255))
    assert 0.05 < np.isclose(views, PIXELS / 255).all(axis=(1, 2, 3)).mean() < 0.14
    assert len(np.unique(views.mean(axis=(1, 2, 3)))) > 300
