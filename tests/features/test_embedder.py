from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from real_jax.features.branch import embed
from real_jax.features.embedder import Embedder


@pytest.fixture(scope="module")
def embedder(mapping):
    return Embedder(mapping.branches)


@pytest.fixture(scope="module")
def images(photo):
    sizes = [(200, 150), (32, 32), (300, 90), (20, 30), (130, 130), (8, 8), (40, 200)]
    return [photo(*size, seed) for seed, size in enumerate(sizes)]


def test_a_photos_features_are_the_mean_over_its_views(mapping, embedder, images):
    (branch,) = mapping.branches
    views = [branch.inputs(image) for image in images]
    each = jax.jit(lambda x: embed(branch.backbone, branch.pooling, x, np.float32))(
        np.vstack(views)
    )
    parts = np.split(np.asarray(each), np.cumsum([len(v) for v in views])[:-1])
    np.testing.assert_allclose(embedder.of_images(images), [p.mean(0) for p in parts], atol=1e-5)


def test_the_bits_depend_on_neither_company_nor_thread(embedder, images):
    together = embedder.of_images(images)
    np.testing.assert_array_equal(embedder.of_images(images[::-1])[::-1], together)
    with ThreadPoolExecutor(4) as pool:
        alone = [*pool.map(lambda image: embedder.of_images([image])[0], images)]
    np.testing.assert_array_equal(alone, together)


def test_a_stream_is_read_only_a_little_ahead(embedder, images):
    stream = iter([embedder.prepare(images[0])] * 100)
    next(embedder.features(stream))
    assert len([*stream]) > 80
