"""Imported weights give the features that PyTorch gives.

The tiny checkpoints have random weights, and were saved by transformers 5.27. pytorch_features.json
holds what it and timm 1.0 computed for PHOTO, as sums over eight equal parts of the features.
"""

import json
import os
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import real_jax
from real_jax.classifier import inputs
from real_jax.classifier.embedding import Embedder
from real_jax.models.pretrained import loading
from real_jax.support.errors import UsageError
from tests.classifier.samples import photo

FIXTURES = Path(__file__).parent / "fixtures"
PHOTO = photo("yellow", 0, size=(301, 200))
needs_hub = pytest.mark.skipif(
    os.environ.get("REAL_JAX_TEST_HUB") != "1", reason="downloads weights; set REAL_JAX_TEST_HUB=1"
)


@pytest.mark.parametrize(
    "name",
    [
        "tiny-dinov2",
        "tiny-vit",
        pytest.param("facebook/dinov2-small", marks=needs_hub),
        pytest.param("timm/resnet18.a1_in1k", marks=needs_hub),
    ],
)
def test_features_match_pytorch(name, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    wanted = json.loads(Path("pytorch_features.json").read_text())[name]
    mapping, _ = inputs.open_feature_map(name)
    (features,) = Embedder(mapping).of_images([PHOTO])
    assert mapping.buffer.shape == (len(features), 4096)
    error = features.reshape(8, -1).sum(axis=1) - wanted
    assert np.linalg.norm(error) < 1e-4 * np.linalg.norm(wanted)


@pytest.fixture
def cached(monkeypatch):
    """A hub cache that holds the tiny DINOv2 under every name, and no hub."""
    revisions = set()

    def look_up(name, file, revision):
        revisions.add(revision)
        return str(FIXTURES / "tiny-dinov2" / file)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", look_up)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    return revisions


def test_cached_weights_load_without_the_hub(cached):
    assert loading.load("someone/fine-tuned").architecture["width"] == 8


def test_the_default_is_pinned_and_other_weights_are_refused(cached, tmp_path, monday):
    with pytest.raises(UsageError, match="not hold the published weights of facebook/dinov2-small"):
        real_jax.learn(tmp_path, monday)
    assert cached == {loading.PINS["facebook/dinov2-small"].revision}


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"model_type": "swin"}, "architecture is swin"),
        ("config.json", {"hidden_act": "relu"}, "activation is relu"),
        ("config.json", {"num_hidden_layers": 3}, "lack 'encoder.layer.2"),
        ("preprocessor_config.json", {"size": {"height": 16, "width": 20}}, "preprocessing"),
        ("preprocessor_config.json", {"rescale_factor": 1}, "preprocessing"),
    ],
)
def test_what_would_give_other_features_is_refused(tmp_path, file, changes, cause):
    folder = shutil.copytree(FIXTURES / "tiny-dinov2", tmp_path / "weights")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    with pytest.raises(UsageError, match=cause):
        loading.load(str(folder))
