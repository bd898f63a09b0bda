"""Learned photos are scored as if they were new."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import real_jax
from real_jax.classifier import page
from tests.classifier.samples import photo


def test_a_planted_wrong_label_is_found_and_shown(shop, monday):
    planted = photo("green", 7, (600, 500))
    photos = {"red": [monday / "red", planted], "green": monday / "green", "blue": photo("blue", 0)}
    classifier = real_jax.Classifier(shop)
    classifier.learn(photos)
    evaluation = real_jax.evaluate(shop, photos)
    assert (evaluation.images, evaluation.learned_images) == (7, 7)
    assert evaluation.top1_by_class == {"red": 75, "green": 100}
    assert evaluation.single_photo_classes == ["blue"]

    (suspect,) = evaluation.suspects
    classifier.forget(planted)
    (fresh,) = classifier.predict(planted)
    assert suspect.photo is planted and suspect.prediction.label == "green"
    assert suspect.prediction.score == pytest.approx(fresh.score, abs=0.01)  # γ moves a little.

    (thumbnail,) = re.findall(r'image/jpeg;base64,([^"]*)', page.render(evaluation, "shop"))
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(thumbnail))))
    assert shown.shape == (213, 256, 3) and shown.mean(axis=(0, 1)).argmax() == 1
    assert planted.size == (600, 500)


def test_a_threshold_holds_for_other_photos(shop):
    def photos(seeds):
        return {colour: [photo(colour, seed) for seed in seeds] for colour in ("red", "green")}

    fitted = real_jax.fit_threshold(shop, photos(range(100, 140)), reject=0.2)
    assert 18 < fitted.known_rejected <= 20
    assert real_jax.evaluate(shop, photos(range(40, 100))).top1 == pytest.approx(80, abs=12)
