import numpy as np
import pytest
from PIL import Image

from real_jax.models.preprocessing import Preprocessing


@pytest.mark.parametrize(("crop", "left"), [("round", 2), ("floor", 1)])
def test_where_an_uneven_crop_starts(crop, left):
    pixels = np.random.RandomState(0).randint(0, 256, (4, 7, 3)).astype(np.uint8)
    fitted = Preprocessing(4, 4, (0,), (1,), crop=crop).fit(Image.fromarray(pixels))
    np.testing.assert_array_equal(fitted, pixels[:, left : left + 4])
