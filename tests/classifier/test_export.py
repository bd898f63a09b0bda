"""The ONNX file gives the model's answers, to a caller who has only its metadata and Pillow."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import real_jax
from real_jax import cli
from real_jax.classifier.export import export
from real_jax.support.errors import UsageError

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the extra real_jax[onnx]")

TESTS = Path(__file__).parents[1]
LABELS = [7, "crème", "tea"]


def photo(kind, seed, size):
    blocks = np.random.RandomState(kind).randint(40, 216, (5, 6, 3))
    blocks += np.random.RandomState(seed).randint(-40, 40, blocks.shape)
    return Image.fromarray(blocks.astype(np.uint8)).resize(size)


def documented_caller():
    """The function that docs/backbones.md gives to those who deploy the file."""
    page = (TESTS.parent / "docs" / "backbones.md").read_text()
    (block,) = [b for b in re.findall(r"```python\n(.*?)```", page, re.S) if "def classify" in b]
    exec(block, names := {})
    return names["classify"]


@pytest.mark.parametrize("name", ["tiny-dinov2", "tiny-resnet"])
def test_labels_and_probabilities_are_the_models(tmp_path, name):
    classifier = real_jax.Classifier(tmp_path / "shop", backbone=TESTS / "models/fixtures" / name)
    images = [photo(kind, seed, (160, 130)) for kind in range(3) for seed in range(3)]
    classifier.learn(images, [label for label in LABELS for _ in range(3)])
    assert cli.main(["export", str(tmp_path / "shop"), str(tmp_path / "shop.onnx")]) == 0

    session, classify = onnxruntime.InferenceSession(tmp_path / "shop.onnx"), documented_caller()
    sizes = [(200, 150), (131, 170), (32, 32), (420, 140), (60, 140), (900, 100), (1000, 750)]
    images = [photo(place % 3, 9, size) for place, size in enumerate(sizes)]
    for image, wanted in zip(images, classifier.predict(images), strict=True):
        label, probability = classify(session, image)
        assert (label, probability) == (wanted.label, pytest.approx(wanted.probability, abs=1e-3))


def test_a_model_of_format_1_takes_its_central_square(tmp_path):
    model, image = TESTS / "classifier/fixtures/model-v1", photo(0, 0, (64, 64))
    export(model, tmp_path / "old.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "old.onnx")
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    wanted = {"size": 64, "resize": 64, "crop": "round", "interpolation": "bilinear"}
    assert (metadata["preprocessing"], metadata["threshold"]) == (wanted, None)
    (scores,) = session.run(["scores"], {"pixels": np.asarray(image)[None]})
    (prediction,) = real_jax.Predictor(model).of_images([image])
    assert metadata["classes"][scores.argmax()] == prediction.label
    assert scores.max() == pytest.approx(prediction.score, abs=1e-3)


def test_refusals(tmp_path, monkeypatch):
    model = TESTS / "classifier/fixtures/model-v1"
    with pytest.raises(UsageError, match=r"end in \.onnx"):
        export(model, tmp_path / "photo.jpg")
    with pytest.raises(UsageError, match="no model"):
        export(tmp_path / "nothing", tmp_path / "out.onnx")
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    with pytest.raises(UsageError, match=r"real_jax\[onnx\]"):
        export(model, tmp_path / "out.onnx")
    assert not [*tmp_path.iterdir()]
