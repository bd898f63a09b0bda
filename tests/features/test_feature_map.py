"""The stored feature map. fixtures/ holds one of format 2, with the rows that it gave."""

import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from real_jax.features import feature_map
from real_jax.features.branch import Branch, Pooling
from real_jax.features.scaling import Scaling
from real_jax.models.pretrained import loading
from real_jax.support import archive
from real_jax.support.errors import Damaged, UsageError

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT_1 = (
    FIXTURES.parents[1] / "classifier/fixtures/model-v1/feature_map-846be5ea8b79d1a5.safetensors"
)
FORMAT_2 = FIXTURES / "feature_map-v2.safetensors"
ROWS = json.loads((FIXTURES / "rows.json").read_text())


@pytest.mark.parametrize(("path", "name"), [(FORMAT_1, "format 1"), (FORMAT_2, "format 2")])
def test_a_stored_map_keeps_its_rows_and_its_digest(tmp_path, photo, path, name):
    mapping = feature_map.load(path)
    rows = mapping.rows_of([photo(200, 150), photo(90, 300), photo(32, 32)])
    np.testing.assert_allclose(rows[:, :8], ROWS[name]["rows"], atol=1e-4)
    feature_map.save(tmp_path / "again", mapping)
    assert feature_map.digest(feature_map.load(tmp_path / "again")) == ROWS[name]["digest"]


def test_the_features_of_two_branches_stand_side_by_side(weights, mapping, photo):
    second = Branch(loading.load(weights / "tiny-resnet"), Pooling(grids=(2, 1), mirror=True))
    branches, images = [*mapping.branches, second], [photo(200, 150), photo(32, 32)]
    features = np.hstack([feature_map.Embedder([b]).of_images(images) for b in branches])
    scaling = Scaling.fit(features)
    both = feature_map.build(branches, 16, seed=3, scaling=scaling)
    assert both.buffer.shape == feature_map.build(branches, 16).buffer.shape == (8 + 88, 16)
    wanted = np.maximum((features - features.mean(0)) / scaling.std @ both.buffer, 0)
    np.testing.assert_allclose(both.rows_of(images), wanted, atol=1e-4)


def test_the_digest_covers_the_views():
    central = feature_map.load(FORMAT_1)
    assert feature_map.digest(feature_map.with_views(central)) != feature_map.digest(central)


def test_a_flipped_bit_is_refused(tmp_path):
    content = FORMAT_2.read_bytes()
    for place in [*range(60), *range(60, len(content), 997)]:
        flipped = bytearray(content)
        flipped[place] ^= 1 << place % 8
        (tmp_path / "map").write_bytes(flipped)
        with pytest.raises(Damaged):
            feature_map.load(tmp_path / "map")


@pytest.mark.parametrize(
    ("description", "cause"), [({"format": 3}, "later release"), (None, "as a feature map")]
)
def test_other_files_are_refused(tmp_path, description, cause):
    archive.save(tmp_path / "map", {}, description)
    with pytest.raises(UsageError, match=cause):
        feature_map.load(tmp_path / "map")


def test_a_backbone_that_the_user_did_not_name_is_never_imported(
    tmp_path, monkeypatch, mapping, photo
):
    (tmp_path / "own_network.py").write_text("from real_jax.models.vit import ViT as Network\n")
    monkeypatch.syspath_prepend(tmp_path)
    (branch,) = mapping.branches
    architecture = {**branch.backbone.architecture, "kind": "own_network:Network"}
    own = dataclasses.replace(branch.backbone, architecture=architecture)
    branches = (branch, dataclasses.replace(branch, backbone=own))
    feature_map.save(tmp_path / "map", feature_map.build(branches, 8, 0, Scaling.identity(16)))

    for trust in [(), ["own_network:Other"], "own_network:Network2"]:
        with pytest.raises(UsageError, match=r"own_network:Network.*--trust"):
            feature_map.load(tmp_path / "map", trust=trust)
    assert "own_network" not in sys.modules
    trusted = feature_map.load(tmp_path / "map", trust=["own_network:Network"])
    assert trusted.rows_of([photo(32, 32)]).shape == (1, 8)
    del sys.modules["own_network"]
