"""Every photo is seen whole."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from PIL import Image

from real_jax.features import feature_map
from real_jax.features.embedder import Embedder
from real_jax.features.views import DETAILS, Views
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError

sides = strategies.integers(1, 700)


@hypothesis.settings(derandomize=True, deadline=None, database=None)
@hypothesis.given(sides, sides)
def test_at_most_three_views_cover_a_photo_of_any_shape(width, height):
    covered = np.zeros((height, width), bool)
    for left, top, right, bottom in np.rint(Views().boxes(width, height)).astype(int):
        covered[top:bottom, left:right] = True
    views = Views().cut(Image.new("RGB", (width, height)), Preprocessing(4, 4, (0,), (1,)))
    assert covered.all() and len(views) <= 3


def test_a_photo_gets_close_ups_unless_it_is_small():
    wanted = [(0, 0, 400, 300), (110, 60, 290, 240), (143, 93, 257, 207)]
    np.testing.assert_allclose(Views().boxes(400, 300), wanted)
    assert Views().boxes(32, 32) == [(0, 0, 32, 32)]


@pytest.mark.parametrize("size", [(600, 200), (200, 600), (360, 200), (1200, 200)])
@pytest.mark.parametrize("end", [0, 1])
def test_subjects_at_the_edge_are_told_apart(mapping, photo, size, end):
    def with_subject(seed):
        canvas = Image.new("RGB", size, "white")
        canvas.paste(photo(70, 70, seed), [end * (side - 70) for side in size])
        return canvas

    images = [with_subject(0), with_subject(1), Image.new("RGB", size, "white")]
    features = Embedder(mapping.branches).of_images(images)
    assert np.linalg.norm(features - np.roll(features, 1, axis=0), axis=1).min() > 1e-3
    central_squares = [mapping.branches[0].backbone.preprocessing.fit(image) for image in images]
    assert np.array_equal(central_squares[0], central_squares[2])


@pytest.mark.parametrize("name", ["tiny-siglip", "tiny-resnet"])
def test_less_detail_means_smaller_views(weights, photo, name):
    maps = [feature_map.of_pretrained(str(weights / name), 8, detail) for detail in DETAILS]
    low, medium, high = (m.branches[0].inputs(photo(200, 150)).shape for m in maps)
    assert low[0] == high[0] == 3 and low[1] < medium[1] < high[1]
    assert maps[0].rows_of([photo(200, 150)]).shape == (1, 8)


def test_an_unknown_detail_is_refused(weights):
    with pytest.raises(UsageError, match="low, medium, high"):
        feature_map.of_pretrained(str(weights / "tiny-vit"), 8, "ultra")
