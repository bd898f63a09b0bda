"""What release 0.1.0 stored keeps working. The fixture is described in test_store.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import real_jax
from real_jax.classifier import store
from real_jax.support import archive
from real_jax.support.errors import UsageError
from tests.classifier.samples import content, photo


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / "model-v1", tmp_path / "old")


def test_it_predicts_as_before_once_it_is_in_format_2(old):
    before = content(old)
    classifier = real_jax.Classifier(old)
    expected = classifier.predict(photo("red", 9), top_k=2)
    assert content(old) == before and real_jax.info(old)["format"] == 1
    classifier.rename("red", "red")
    assert real_jax.info(old)["format"] == 2
    assert real_jax.predict(old, photo("red", 9), top_k=2) == expected


def test_later_photos_are_known_whole_and_leave_no_trace(old):
    classifier, twins = real_jax.Classifier(old), np.stack([photo("blue", 0, (200, 40))] * 2)
    twins[1, :, :20] = 0  # Outside the crop.
    classifier.rename("red", "red")
    before = content(old)
    assert classifier.learn([*twins, photo("red", 0)], ["blue", "blue", "red"]).copies == 1
    assert classifier.forget(twins[0]).after["blue"] == 1
    classifier.forget(twins[1])
    assert content(old) == before


def test_its_own_photos_can_be_relabelled_embedded_and_scored_without_themselves(old, monday):
    classifier = real_jax.Classifier(old)
    assert real_jax.evaluate(old, monday).learned_images == 6
    assert classifier.relabel(photo("yellow", 0), "lemon").after["lemon"] == 1
    assert classifier.forget(classifier.embed(photo("red", 0))).after["red"] == 2


def test_a_model_that_took_it_as_backbone_merges_into_it(old, tmp_path, tuesday):
    real_jax.learn(tmp_path / "apart", tuesday, backbone=old)
    assert real_jax.merge(old, tmp_path / "apart").after == {"blue": 2, "green": 5, "red": 3}


@pytest.mark.parametrize("byte", [0, 255])
@pytest.mark.parametrize("name", ["weights", "statistics/cross", "statistics/gram_lower", "labels"])
def test_damage_is_found_without_a_checksum(old, name, byte):
    arrays = safetensors.numpy.load((old / store.FILE_NAME).read_bytes())
    arrays[name].reshape(-1).view(np.uint8)[16:400] = byte
    safetensors.numpy.save_file(arrays, old / store.FILE_NAME)
    with pytest.raises(UsageError, match="Restore it from a copy"):
        store.load(old)


def test_one_whose_classes_were_all_retired_opens_and_can_be_emptied(old, monday):
    arrays, description = archive.load(old / store.FILE_NAME)
    for name in ("weights", "statistics/cross", "statistics/counts"):
        arrays[name] = arrays[name][..., :0]
    arrays["labels"] = np.full_like(arrays["labels"], -1)
    archive.save(old / store.FILE_NAME, arrays, description | {"classes": []})
    real_jax.forget(old, [monday, *(photo("yellow", seed) for seed in range(3))])
    assert not store.load(old).sums.gram.any()
    assert real_jax.learn(old, monday).after == {"green": 3, "red": 3}
