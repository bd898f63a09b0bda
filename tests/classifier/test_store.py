"""A model's folder always holds one whole model, and old models always open."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import real_jax
from real_jax.classifier import model as models
from real_jax.classifier import store
from real_jax.features import feature_map
from real_jax.support import archive
from real_jax.support.errors import UsageError
from tests.classifier.samples import DIM, content, photo, tiny_feature_map, write_classes

FIXTURES = Path(__file__).parent / "fixtures"
MONDAY = {"green": 3, "red": 3}


def rewrite(model, **changes):
    arrays, description = archive.load(model / store.FILE_NAME)
    archive.save(model / store.FILE_NAME, arrays, description | changes)


def test_the_version_1_model_predicts_learns_and_forgets(tmp_path, monday, tuesday):
    """Never regenerate this fixture. It holds Monday's photos, and three retired yellow ones."""
    model = shutil.copytree(FIXTURES / "model-v1", tmp_path / "model")
    (prediction,) = real_jax.Predictor(model, top_k=2).of_images([photo("red", 9)])
    assert dict(prediction.top) == pytest.approx({"red": 0.98252, "green": 0.00209}, abs=1e-4)
    assert real_jax.learn(model, tuesday).after == {"blue": 2, "green": 5, "red": 3}
    assert real_jax.forget(model, monday).after == {"blue": 2, "green": 2}
    assert real_jax.info(model)["retired_images"] == 3


def test_the_version_2_model_predicts_learns_and_forgets(tmp_path, monday, tuesday):
    """Never regenerate this fixture or its embedding. It is like that of version 1."""
    model = shutil.copytree(FIXTURES / "model-v2", tmp_path / "model")
    classifier = real_jax.Classifier(model)
    red, blue = classifier.predict([photo("red", 9), photo("blue", 9)], top_k=2)
    assert (red.label, blue.label) == ("red", None)  # It has a threshold.
    assert dict(blue.top) == pytest.approx({"green": 0.78175, "red": 0.21191}, abs=1e-4)
    assert classifier.learn(tuesday).after == {"blue": 2, "green": 5, "red": 3}
    classifier.forget(tuesday)
    assert content(model).items() >= content(FIXTURES / "model-v2").items()
    assert classifier.forget(FIXTURES / "red-0.embedding").after == {"green": 3, "red": 2}
    assert real_jax.info(model)["retired_images"] == 3
    classifier.forget([photo("yellow", seed) for seed in range(3)])
    assert real_jax.info(model)["retired_images"] == 0


def test_the_files_hold_what_the_docs_list(shop):
    arrays, description = archive.load(shop / store.FILE_NAME)
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text("utf-8")
    keys = [*arrays, *description, *description["ridge"]]
    assert [name for name in keys if f"`{name}`" not in page] == []
    for_each_photo = [array[0] for array in arrays.values() if 6 in array.shape]
    assert sum(entry.nbytes for entry in for_each_photo) == 16 + -(-DIM // 8)
    assert {path.suffix for path in shop.glob("[!.]*")} == {".safetensors"}


@pytest.mark.parametrize("pattern", ["classifier*", "feature_map*"])
def test_any_flipped_bit_is_refused(shop, pattern):
    (path,) = shop.glob(pattern)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(48), *range(48, 700, 13), *random.integers(len(whole), size=40), -1]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        with pytest.raises(UsageError, match="Restore it from a copy"):
            store.load(shop)


def test_damage_stops_every_command_and_is_not_written_back(shop, tuesday):
    classifier = real_jax.Classifier(shop)
    with open(shop / store.FILE_NAME, "r+b") as file:
        file.seek(4000)
        file.write(b"\xff" * 64)
    damaged = content(shop)
    for call in (classifier.predict, classifier.learn):
        with pytest.raises(UsageError, match="checksum"):
            call(tuesday)
    assert content(shop) == damaged


def test_other_weights_are_refused(shop):
    feature_map.save(next(shop.glob("feature_map-*")), tiny_feature_map(seed=1))
    with pytest.raises(UsageError, match="does not hold the weights"):
        store.load(shop)


def test_a_later_format_and_a_cut_file_are_refused(shop):
    rewrite(shop, format=store.FORMAT + 1)
    with pytest.raises(UsageError, match="Upgrade"):
        store.load(shop)
    os.truncate(shop / store.FILE_NAME, 2000)
    with pytest.raises(UsageError, match="Restore it from a copy"):
        store.load(shop)


def test_a_change_keeps_the_permissions(shop):
    for path in shop.iterdir():
        path.chmod(0o600)
    real_jax.retire(shop, "red")
    assert {path.stat().st_mode & 0o777 for path in shop.glob("*.safetensors")} == {0o600}


def test_code_that_a_model_names_runs_only_if_the_user_names_it(
    command, tmp_path, monkeypatch, mapping, monday
):
    name, (branch,) = "shops_own:ViT", mapping.branches
    own = replace(branch.backbone, architecture={**branch.backbone.architecture, "kind": name})
    store.create(
        "own", models.empty(replace(mapping, branches=(replace(branch, backbone=own),)), "")
    )
    Path("own/shops_own.py").write_text("from real_jax.models.vit import ViT")
    monkeypatch.syspath_prepend(tmp_path / "own")
    for arguments in (
        ("predict", "own", monday),
        ("learn", "own", monday, "--trust=another:ViT"),
        ("learn", "new", monday, "--backbone=own"),
        ("merge", "new", "own"),
    ):
        assert "--trust" in command(*arguments, status=2).err
    assert "shops_own" not in sys.modules
    assert "6 images" in command("learn", "own", monday, "--trust", name).out
    assert sys.modules.pop("shops_own")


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
    assert store.load(shop).counts() == MONDAY


@pytest.mark.slow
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


@pytest.mark.slow
def test_forgetting_on_another_kind_of_cpu_leaves_no_trace(tmp_path, shop):
    extra = write_classes(tmp_path / "extra", ["blue", "red"], range(10, 70))
    before = content(shop)
    real_jax.learn(shop, extra)
    subprocess.run(
        [sys.executable, "-m", "real_jax", "forget", shop, extra],
        env=os.environ | {"XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2", "OPENBLAS_CORETYPE": "Nehalem"},
        check=True,
    )
    assert content(shop) == before
