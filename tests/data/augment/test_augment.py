import colorsys

import jax
import numpy as np
from PIL import Image

from real_jax.data.augment.colour import shift_hue
from real_jax.data.augment.crops import Crops, sample_boxes
from real_jax.data.augment.views import Augmentation, augment, crop
from real_jax.models.preprocessing import Preprocessing

IMAGE = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
PLAIN = Preprocessing(32, 32, (0, 0, 0), (1, 1, 1))


def views(count, augmentation):
    boxes = np.tile([0, 0, 32, 32], (count, 1))
    function = jax.jit(augment, static_argnums=(3, 4))
    return np.asarray(function(jax.random.key(0), IMAGE, boxes, augmentation, PLAIN))


def test_a_shifted_crop_is_padding_and_slicing():
    expected = np.pad(IMAGE, ((4, 4), (4, 4), (0, 0)))[1:33, 8:40]
    np.testing.assert_allclose(
        crop(IMAGE / 1.0, np.array([-3, 4, 32, 32]), 32), expected, atol=1e-3
    )


def test_a_resized_crop_matches_pillow():
    expected = Image.fromarray(IMAGE).resize((32, 32), Image.Resampling.BILINEAR, (5, 0, 20, 19))
    np.testing.assert_allclose(crop(IMAGE / 1.0, np.array([0, 5, 19, 15]), 32), expected, atol=1.01)


def test_half_of_the_views_are_mirrored():
    drawn = views(400, Augmentation(flip=True))
    same, mirrored = (
        np.isclose(drawn, i / 255, atol=1e-5).all((1, 2, 3)) for i in (IMAGE, IMAGE[:, ::-1])
    )
    assert (same ^ mirrored).all()
    assert 0.42 < mirrored.mean() < 0.58


def test_colour_rates_are_simsiam_s():
    drawn = views(1000, Augmentation(flip=False, colour=True))
    assert drawn.min() >= -1e-6 and drawn.max() <= 1 + 1e-6
    assert 0.16 < (np.ptp(drawn, axis=-1).max((1, 2)) < 1e-6).mean() < 0.24
    assert 0.12 < np.isclose(drawn, IMAGE / 255, atol=1e-5).all((1, 2, 3)).mean() < 0.2


def test_hue_turns_as_in_hsv():
    pixels = np.concatenate([IMAGE.reshape(-1, 3), IMAGE.reshape(-1, 3) // 128 * 255]) / 255
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in pixels)
    expected = [colorsys.hsv_to_rgb((h - 0.07) % 1, s, v) for h, s, v in hsv]
    np.testing.assert_allclose(jax.jit(shift_hue)(pixels, -0.07), expected, atol=1e-5)


def test_blur_smooths_and_keeps_brightness():
    drawn = views(50, Augmentation(flip=False, blur=1.0))
    assert drawn.std() < 0.7 * (IMAGE / 255).std()
    np.testing.assert_allclose(drawn.mean((1, 2, 3)), IMAGE.mean() / 255, atol=0.01)


def test_resized_boxes_lie_inside_images_of_any_shape():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 900, (5000, 2))
    boxes = sample_boxes(rng, sizes, Crops(views=2, min_area=0.2))
    assert (boxes[..., :2] >= 0).all() and (boxes[..., 2:] >= 1).all()
    assert (boxes[..., :2] + boxes[..., 2:] <= sizes[:, None]).all()
    assert (boxes[:, 0] != boxes[:, 1]).any(axis=1).mean() > 0.95


def test_shifts_cover_four_pixels_each_way():
    boxes = sample_boxes(np.random.default_rng(0), np.full((2000, 2), 32), Crops(shift=0.125))
    assert set(boxes[..., :2].ravel()) == set(range(-4, 5))
    assert (boxes[..., 2:] == 32).all()
