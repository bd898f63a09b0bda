import importlib
from pathlib import Path

import pytest
from etils import epath

from real_jax.cli import main
from real_jax.experiment.config import checks, load_config, override
from real_jax.experiment.config.learners import pooling_of
from real_jax.experiment.streams.pipeline import untrained_backbone
from real_jax.experiment.workdir.folders import find_stage
from real_jax.experiment.workdir.source_digest import source_digest
from real_jax.features.branch import Branch

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.py"))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_each_config_is_valid_by_path_and_by_name(path):
    config = load_config(str(path))
    checks.check_values(config)
    Branch(untrained_backbone(config), pooling_of(config)).dim()
    assert config == load_config(path.stem)


def test_an_option_that_is_off_leaves_a_stage_s_key_alone(tmp_path):
    def folder(**options):
        return find_stage(epath.Path(tmp_path), "red", {"a": {"b": 1, **options}}, "x", "ask").path

    assert folder() == folder(later=False) != folder(later=True)


def test_overrides_take_the_key_s_type():
    texts = {
        "analytic.gamma": "3",
        "data.flip": "true",
        "backbone.widths": "[4, 8]",
        "data.path": "1",
    }
    config = override(load_config("digits"), texts | {"supervised.milestones": "0.5"})
    assert (config.analytic.gamma, config.data.flip, config.data.path) == (3.0, True, "1")
    assert (config.backbone.widths, config.supervised.milestones) == ((4, 8), (0.5,))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--config=nothing", "one of cifar100"),
        ("--config.red.epoch=3", "Did you mean red.epochs?"),
        ("--phases=3", "--config.KEY=VALUE"),
        ("--config.phases=many", "phases must be a whole number"),
        ("--config.phases=6", "Set phases from 1 to 5"),
        ("--config.analytic.gamma=0", "analytic.gamma must be above 0"),
        ("--config.analytic.gamma=1e999", "analytic.gamma must be above 0"),
        ("--config.red.teacher_weight=1.5", "from 0 to 1"),
        ("--config.red.batch_size=30", "--config.red.batch_size=32"),
        ("--config.data.base_share=0.1", "needs 2 or more"),
        ("--config.data.path=nowhere", "nowhere"),
        ("--config.data.image_size=16", "data.resize"),
        ("--config.backbone.widths=8", "one number for each stage"),
        ("--config.analytic.grids=1,3", "3 does not divide"),
        ("--config.analytic.head=ridg", "Choose one of ridge"),
        ("--config.red.loss=no_such_module:loss", "PYTHONPATH"),
        ("--config.red.loss=supervised", "must take a keyword argument teacher"),
    ],
)
def test_a_wrong_setting_fails_before_any_training(argument, message, tmp_path, capsys):
    assert main(["run", "--config=digits", f"--workdir={tmp_path}", argument]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "stages").exists()


def test_the_source_digest_follows_code_and_ignores_prose(tmp_path, monkeypatch):
    source = (
        "K = 2\ndef helper(x):\n    return K * x\n"
        "def other():\n    return 0\ndef loss(x):\n    return helper(x)\n"
    )
    edits = {
        "same": ("", ""),
        "comment": ("    return helper", '    """Why."""\n    # Because.\n    return helper'),
        "unrelated": ("return 0", "return 1"),
        "helper": ("K * x", "K + x"),
        "constant": ("K = 2", "K = 3"),
    }
    for name, edit in edits.items():
        (tmp_path / f"edited_{name}.py").write_text(source.replace(*edit))
    monkeypatch.syspath_prepend(tmp_path)
    digests = {
        name: source_digest(importlib.import_module(f"edited_{name}").loss) for name in edits
    }
    assert [name for name in edits if digests[name] != digests["same"]] == ["helper", "constant"]
