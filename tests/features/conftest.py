from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from real_jax.features import feature_map


@pytest.fixture(scope="session")
def weights():
    """The folder of the tiny pretrained networks."""
    return Path(__file__).parents[1] / "models" / "fixtures"


@pytest.fixture(scope="session")
def mapping(weights):
    return feature_map.of_pretrained(str(weights / "tiny-dinov2"), width=24)


@pytest.fixture(scope="session")
def photo():
    """Makes a photo of this size from coloured blocks."""

    def make(width, height, seed=0):
        blocks = np.random.RandomState(seed).randint(0, 256, (5, 6, 3)).astype(np.uint8)
        return Image.fromarray(blocks).resize((width, height), Image.Resampling.NEAREST)

    return make
