import numpy as np

from real_jax.data.arrays import from_arrays
from real_jax.features.branch import Branch
from real_jax.features.embedder import Embedder
from real_jax.features.extraction import Extractor


def test_a_split_gives_each_images_features_in_order(mapping):
    central = Branch(mapping.branches[0].backbone)
    images = np.random.RandomState(0).randint(0, 256, (21, 20, 24, 3)).astype(np.uint8)
    extractor = Extractor(central.backbone, central.pooling, most_images_a_device=2)
    found = extractor.of_split(central.backbone.variables, from_arrays(images, [0] * 21).train)
    np.testing.assert_allclose(found, Embedder([central]).of_images(images), atol=1e-5)
