import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest
from etils import epath

from real_jax.data.arrays import from_arrays
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.workdir import feature_cache
from real_jax.features import feature_map
from real_jax.features.branch import Branch, Pooling
from real_jax.support.errors import UsageError

STORED = Path(__file__).parents[1] / "workdir-v1" / feature_map.FILE_NAME
BACKBONE = feature_map.load(STORED).branches[0].backbone
IMAGES = np.random.RandomState(0).randint(256, size=(6, 11, 14, 3)).astype(np.uint8)
SPLIT = from_arrays(IMAGES, np.arange(6) % 2).train


def cached(folder, *branches):
    return feature_cache.cached_features(
        epath.Path(folder), branches, [SPLIT], Interruptions(np.inf)
    )


def test_features_that_change_get_a_new_version(tmp_path):
    table, _ = cached(tmp_path, Branch(BACKBONE), Branch(BACKBONE, Pooling((2,), mirror=True)))
    features = table.of(SPLIT)
    figures = features @ np.cos(np.arange(8 + 32))
    expected = {1: (1.5137, 9.2120)}
    assert (figures[0], figures.sum()) == pytest.approx(expected[feature_cache.VERSION], abs=1e-3)
    np.testing.assert_array_equal(table.of(SPLIT.take(np.array([4, 1]))), features[[4, 1]])


def test_cached_features_count_the_time_that_they_first_took(tmp_path):
    first, again = (cached(tmp_path, Branch(BACKBONE))[1] for _ in range(2))
    assert first == again > 0


def test_features_that_are_not_finite_are_refused_and_not_kept(tmp_path):
    variables = jax.tree.map(lambda array: array * np.nan, BACKBONE.variables)
    with pytest.raises(UsageError, match="NaN or infinity"):
        cached(tmp_path, Branch(dataclasses.replace(BACKBONE, variables=variables)))
    assert not list(tmp_path.iterdir())
