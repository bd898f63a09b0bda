from pathlib import Path

import pytest

from real_jax.cli import main
from real_jax.experiment.config import checks, load_config, override
from real_jax.experiment.config.backbone import untrained_backbone
from real_jax.experiment.config.methods import pooling_of
from real_jax.experiment.config.stages import epochs_at_equal_compute, stages_of
from real_jax.features.branch import Branch
from real_jax.training import losses

CONFIGS = sorted((Path(__file__).parents[3] / "configs").glob("*.py"))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_each_packaged_config_is_valid(path):
    config = load_config(path.stem)
    checks.check_values(config)
    Branch(untrained_backbone(config), pooling_of(config)).dim()


def test_the_paper_s_config_has_the_paper_s_stages():
    supervised, simsiam, red = stages_of(load_config("cifar100"))
    assert [stage.schedule.epochs for stage in (supervised, simsiam, red)] == [160, 800, 20]
    assert (simsiam.loss.func, simsiam.crops.views, simsiam.crops.size) == (losses.simsiam, 2, 0)
    assert (red.start, red.teacher) == ("simsiam", "supervised")
    assert red.loss.keywords == {"teacher_weight": 0.4}


def test_equal_compute_counts_views_pixels_and_the_teacher():
    small_views = {"simsiam.views": 6, "simsiam.view_size": 16, "red.epochs": 30}
    assert (
        epochs_at_equal_compute(override(load_config("cifar100"), small_views)) == 160 + 1200 + 40
    )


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
        ("--config.red.start=red", "must be an earlier stage"),
        ("--config.red.optimiser=adamz", "adamw"),
        ("--config.analytic.backbone=red+blue", "several joined by +"),
        ("--config.simsiam.weights=nowhere", "neither a finished run"),
        ("--config.red.loss=supervised", "must take a keyword argument teacher"),
    ],
)
def test_a_wrong_setting_fails_before_any_training(argument, message, tmp_path, capsys):
    assert main(["run", "--config=digits", f"--workdir={tmp_path}", argument]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "stages").exists()
