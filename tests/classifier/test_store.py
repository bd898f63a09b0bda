"""A model's folder always holds one whole model, and old models always open."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import real_jax
from real_jax.classifier import model as models
from real_jax.classifier import store
from real_jax.features import feature_map
from real_jax.support.errors import UsageError
from tests.classifier.samples import DIM, photo, tiny_feature_map

FIXTURES = Path(__file__).parent / "fixtures"
MONDAY = {"green": 3, "red": 3}


def rewrite(model, change):
    arrays = safetensors.numpy.load((model / store.FILE_NAME).read_bytes())
    safetensors.numpy.save_file(change(arrays), model / store.FILE_NAME)


def test_the_version_1_model_predicts_learns_and_forgets(tmp_path, monday, tuesday):
    """Never regenerate this fixture. It holds Monday's photos, and three retired yellow ones."""
    model = shutil.copytree(FIXTURES / "model-v1", tmp_path / "model")
    (prediction,) = real_jax.Predictor(model, top_k=2).of_images([photo("red", 9)])
    assert dict(prediction.top) == pytest.approx({"red": 0.98252, "green": 0.00209}, abs=1e-4)
    assert real_jax.learn(model, tuesday).after == {"blue": 2, "green": 5, "red": 3}
    assert real_jax.forget(model, monday).after == {"blue": 2, "green": 2}
    assert real_jax.info(model)["retired_images"] == 3


def test_the_files_hold_what_the_docs_list(shop):
    arrays = safetensors.numpy.load_file(shop / store.FILE_NAME)
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text("utf-8")
    assert [name for name in arrays if f"`{name}`" not in page] == []
    assert {name for name, array in arrays.items() if 6 in array.shape} == {"hashes", "labels"}
    assert {path.suffix for path in shop.glob("[!.]*")} == {".safetensors"}


def test_predicting_does_not_need_the_statistics(shop, monday):
    rewrite(shop, lambda arrays: {k: v for k, v in arrays.items() if "statistics" not in k})
    assert real_jax.predict(shop, monday / "red" / "0.png")[0].label == "red"
    with pytest.raises(UsageError, match="Restore it from a copy"):
        store.load(shop)


def test_other_weights_are_refused(shop):
    feature_map.save(next(shop.glob("feature_map-*")), tiny_feature_map(seed=1))
    with pytest.raises(UsageError, match="does not hold the weights"):
        store.load_solution(shop)


def test_a_later_format_and_a_cut_file_are_refused(shop):
    later = np.frombuffer(json.dumps({"format": store.FORMAT + 1}).encode(), np.uint8)
    rewrite(shop, lambda arrays: arrays | {"description": later})
    with pytest.raises(UsageError, match="Upgrade"):
        store.load(shop)
    os.truncate(shop / store.FILE_NAME, 2000)
    with pytest.raises(UsageError, match="Restore it from a copy"):
        store.load(shop)


def test_creating_never_replaces(shop, mapping):
    with pytest.raises(UsageError, match="already holds a model"):
        store.create(shop, models.empty(mapping, "tiny"))


def test_a_full_disk_leaves_the_old_model(shop, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = sorted(shop.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match=r"unchanged.*No space"):
        real_jax.retire(shop, "red")
    assert sorted(shop.iterdir()) == before
    assert store.load(shop).ledger.counts() == MONDAY


def test_a_kill_leaves_the_old_model_and_the_next_writer_tidies_up(shop):
    script = (
        "import os, sys, real_jax; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "real_jax.retire(sys.argv[1], 'red')"
    )
    assert subprocess.run([sys.executable, "-c", script, shop]).returncode == -signal.SIGKILL
    assert list(shop.glob("*.partial"))
    assert real_jax.retire(shop, "green").before == MONDAY
    assert not list(shop.glob("*.partial"))


def test_a_first_learn_that_was_killed_can_be_repeated(shop, monday, workdir):
    (shop / store.FILE_NAME).unlink()
    assert real_jax.learn(shop, monday, backbone=workdir).after == MONDAY


def test_writers_at_the_same_time_lose_nothing(tmp_path, mapping):
    def add(name):
        example = models.Example("photo", name, np.ones(DIM, np.float32))
        new = models.empty(mapping, "tiny")
        store.update(tmp_path / "model", lambda old: models.learn(old or new, [example], [name]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(8)))
    assert store.load(tmp_path / "model").ledger.counts() == dict.fromkeys(range(8), 1)
