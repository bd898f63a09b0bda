"""Where a stage's starting weights and its teacher come from."""

import shutil
from pathlib import Path

import chex
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import real_jax
from real_jax.experiment.streams import pipeline
from real_jax.models.backbone import flatten
from real_jax.models.pretrained import loading
from real_jax.support.errors import UsageError
from tests.classifier.samples import write_classes
from tests.models.test_pretrained import torchvision_resnet

STORED = Path(__file__).parents[1] / "workdir-v1"
TINY_VIT = Path(__file__).parents[2] / "models" / "fixtures" / "tiny-dinov2"


def test_red_starts_from_the_second_stream_and_learns_from_the_first(freeze, tmp_path, monkeypatch):
    workdir = shutil.copytree(STORED, tmp_path / "run")
    teacher, student = freeze(workdir, {"analytic.backbone": "supervised+simsiam"}).backbones

    def spy(job, *_):
        raise InterruptedError(job)

    def job_of(changes):
        with pytest.raises(InterruptedError) as stop:
            freeze(workdir, changes)
        return stop.value.args[0]

    monkeypatch.setattr(pipeline, "run_job", spy)
    job = job_of({"red.epochs": 2})
    chex.assert_trees_all_equal(job.constants, teacher.variables)
    chex.assert_trees_all_equal(job.start["params"]["backbone"], student.variables["params"])
    assert job_of({"red.start": "random"}).start == {}


def test_another_workdir_stands_in_for_a_stream(freeze, tmp_path):
    borrowed = {"simsiam.weights": str(STORED), "analytic.backbone": "simsiam"}
    (backbone,) = freeze(tmp_path, borrowed).backbones
    assert not (tmp_path / "stages").exists()
    copy = shutil.copytree(STORED, tmp_path / "copy")
    (own,) = freeze(copy, {"analytic.backbone": "simsiam"}).backbones
    chex.assert_trees_all_equal(backbone.variables, own.variables)

    with pytest.raises(UsageError, match="classes that come only later"):
        freeze(tmp_path, {**borrowed, "data.order_seed": "None"})
    with pytest.raises(UsageError, match=r"does not fit the backbone.*backbone\.widths"):
        freeze(tmp_path, {**borrowed, "backbone.widths": "4"})


def test_a_torchvision_file_stands_in_for_a_stream(freeze, tmp_path):
    save_file(torchvision_resnet(3), path := tmp_path / "resnet.safetensors")
    given = loading.load(path)
    shape = {f"backbone.{key}": given.architecture[key] for key in ("blocks", "widths", "stem")}
    chosen = {"supervised.weights": str(path), "analytic.backbone": "supervised"}
    frozen = freeze(tmp_path, shape | chosen)
    chex.assert_trees_all_equal(frozen.backbones[0].variables, given.variables)
    assert frozen.stages["supervised"]["weights"] == str(path)


def test_a_pretrained_vit_is_adapted_on_the_first_task_and_learn_takes_it(tiny, tmp_path):
    changes = {"backbone.pretrained": str(TINY_VIT), "analytic.backbone": "adapt"}
    changes |= {"data.base_share": 0.0, "adapt.epochs": 2, "adapt.width": 4}
    results = real_jax.run(tiny(changes), tmp_path / "run")
    assert list(results["stages"]) == ["adapt"]

    (weights,) = (tmp_path / "run").glob("stages/adapt-*/backbone.safetensors")
    adapted, pretrained = load_file(weights), flatten(loading.load(TINY_VIT).variables)
    chex.assert_trees_all_equal({path: adapted[path] for path in pretrained}, pretrained)
    assert all(np.any(array) for path, array in adapted.items() if "adapter_up/kernel" in path)
    assert any("adapter_up/kernel" in path for path in adapted)

    write_classes(tmp_path / "photos", ["red", "blue"])
    change = real_jax.learn(tmp_path / "model", tmp_path / "photos", backbone=tmp_path / "run")
    assert change.after == {"blue": 3, "red": 3}
