"""A workdir of format 1 must open in every release. Never regenerate the fixture."""

import json
import shutil
from pathlib import Path

import pytest

from real_jax.experiment.config import load_config, override
from real_jax.experiment.run import run
from real_jax.report.build import write_report
from real_jax.support.settings import flatten

FIXTURE = Path(__file__).parent / "workdir-v1"


def test_it_is_reported_on_and_its_stages_are_reused(tmp_path, capsys):
    workdir = shutil.copytree(FIXTURE, tmp_path / "run")
    stored = json.loads((workdir / "results.json").read_text("utf-8"))
    assert f"{stored['last_top1']:.2f}" in write_report([workdir]).read_text("utf-8")

    settings = {key: str(value) for key, value in flatten(stored["config"]).items()}
    shutil.rmtree(workdir / "variants")
    results = run(override(load_config("digits"), settings), workdir, edited="reuse")
    assert capsys.readouterr().err.count("reusing") == 3
    assert results["backbone_sha256"] == stored["backbone_sha256"]
    assert results["last_top1"] == pytest.approx(stored["last_top1"], abs=0.6)
