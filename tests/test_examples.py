import json
from pathlib import Path

from real_jax.cli import main
from real_jax.features import feature_map

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_example_s_loss_backbone_and_head_are_used(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(*overrides):
        command = ["run", f"--config={EXAMPLES / 'my_variant.py'}", f"--workdir={tmp_path}"]
        short = [f"--config.{stage}.epochs=2" for stage in ("supervised", "simsiam", "red")]
        assert main([*command, *short, "--config.analytic.width=96", *overrides]) == 0
        return json.loads((tmp_path / "results.json").read_text())

    results = run("--config.backbone.hidden=48")
    assert results["last_top1"] > 80
    assert "distance" in results["stages"]["red"]["epochs"][0]
    assert feature_map.load(
        tmp_path / feature_map.FILE_NAME, trust=["my_variant:Perceptron"]
    ).buffer.shape == (48, 96)
    other = run("--config.backbone.hidden=48", "--config.analytic.power=3")
    assert other["phases"] != results["phases"]


def test_the_example_s_fourth_stage_runs_after_the_others(tiny_overrides, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    command = ["run", f"--config={EXAMPLES / 'my_stage.py'}", f"--workdir={tmp_path}"]
    assert main([*command, *(f"--config.{k}={v}" for k, v in tiny_overrides.items())]) == 0
    stages = json.loads((tmp_path / "results.json").read_text())["stages"]
    assert list(stages) == ["supervised", "simsiam", "red", "polish"]
    first, second = stages["polish"]["epochs"]
    assert first["share"] != second["share"]
