"""Follows docs/tutorial-paper.md as a reader would."""

import re
import shlex
from pathlib import Path

import pytest

from real_jax.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "tutorial-paper.md"


@pytest.mark.slow
def test_the_tutorial_prints_and_writes_what_it_says(tiny_overrides, tmp_path, monkeypatch, capsys):
    text = PAGE.read_text("utf-8")
    blocks = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    _, write_images, config, study, output, report = blocks
    monkeypatch.chdir(tmp_path)
    exec(write_images, {})
    Path("mine.py").write_text(config, "utf-8")
    shorter = [f"--config.{key}={value}" for key, value in tiny_overrides.items()]
    assert main(shlex.split(study)[1:] + shorter) == 0

    def without_figures(table):
        return re.sub(r"[\d.]+", "", table[: table.index("In percent")]).split()

    assert without_figures(capsys.readouterr().out) == without_figures(output)
    assert main(shlex.split(report)[1:]) == 0
    for name in re.findall(r"([\w-]+\.(?:html|tex|pdf))`", text):
        assert Path("runs/mine/report", name).exists()
