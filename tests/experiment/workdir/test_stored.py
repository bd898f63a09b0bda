"""Stored workdirs must open in every release. Never regenerate the fixtures."""

import json
import shutil
from pathlib import Path

import chex
import pytest
from safetensors.numpy import load_file

from real_jax.experiment.config import load_config, override
from real_jax.experiment.run import run
from real_jax.experiment.streams.identity import VERSION
from real_jax.report.build import write_report
from real_jax.support.settings import flatten

FIXTURES = Path(__file__).parents[1]


def stored_run(fixture):
    stored = json.loads((FIXTURES / fixture / "results.json").read_text("utf-8"))
    settings = {key: str(value) for key, value in flatten(stored["config"]).items()}
    return stored, override(load_config("digits"), settings)


def assert_close_to_format_1(workdir, stage):
    now, then = (
        load_file(next(folder.glob(f"stages/{stage}-*/backbone.safetensors")))
        for folder in (workdir, FIXTURES / "workdir-v1")
    )
    chex.assert_trees_all_close(now, then, atol=2e-3)


@pytest.mark.parametrize("fixture", ["workdir-v1", "workdir-v2"])
def test_it_is_reported_on_and_its_stages_are_reused(fixture, tmp_path, capsys):
    workdir = shutil.copytree(FIXTURES / fixture, tmp_path / "run")
    stored, config = stored_run(fixture)
    assert f"{stored['last_top1']:.2f}" in write_report([workdir]).read_text("utf-8")
    for _ in range(2):  # The first run rewrites each stage's record.
        results = run(config, workdir)
        log = capsys.readouterr().err
        assert log.count(f"reusing {workdir / 'stages'}") == 3 and "epoch" not in log
        assert results["backbone_sha256"] == stored["backbone_sha256"]
        assert results["last_top1"] == pytest.approx(stored["last_top1"], abs=0.6)


def test_the_stages_still_train_the_weights_of_their_version(tmp_path):
    """If a change moves these weights, raise `identity.VERSION` and store new ones to compare."""
    assert VERSION == 1
    run(stored_run("workdir-v1")[1], tmp_path)
    for stage in ("supervised", "simsiam", "red"):
        assert_close_to_format_1(tmp_path, stage)


@pytest.mark.slow
def test_our_recipes_stages_still_reach_the_losses_of_their_version(tmp_path):
    stored, config = stored_run("workdir-v2")
    for name, stage in run(config, tmp_path)["stages"].items():
        expected = stored["stages"][name]["epochs"][-1]["loss"]
        assert stage["epochs"][-1]["loss"] == pytest.approx(expected, abs=0.005)


def test_a_format_1_checkpoint_resumes_in_the_middle_of_red(tmp_path, capsys):
    workdir = shutil.copytree(FIXTURES / "workdir-v1", tmp_path / "run")
    (red,) = workdir.glob("stages/red-*")
    (red / "backbone.safetensors").unlink()
    shutil.copytree(FIXTURES / "checkpoints-v1", red / "checkpoints")
    run(stored_run("workdir-v1")[1], workdir)
    assert "red: resuming at step 4" in capsys.readouterr().err
    assert_close_to_format_1(workdir, "red")
