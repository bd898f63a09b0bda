"""Which runs a study makes, and what it calls them."""

import pytest

from real_jax.experiment.config import stages
from real_jax.experiment.studies import planning
from real_jax.experiment.studies.catalogue import STUDIES
from real_jax.support.errors import UsageError

RIVALS = ["ACIL", "GKEAL", "DS-AL", "FeTrIL", "FeCAM", "Nearest class mean"]
RIVALS += ["LwF", "PASS", "LUCIR", "Joint training"]


@pytest.fixture
def plan(tiny):
    def plan(name, pinned=None, swept=None, seeds=1, orders=1, only=()):
        config = tiny(pinned)
        study = planning.with_choices(STUDIES[name], config, swept or {}, pinned or ())
        return planning.plan(study, config, seeds, orders, only)

    return plan


def rows(runs):
    return [run.row for run in runs]


def test_each_study_has_the_paper_s_runs_and_no_two_alike(plan):
    counts = {name: len({repr(run.config) for run in plan(name)}) for name in STUDIES}
    assert counts == {
        "table1": 4 * 11,
        "table2": 4,
        "figure3": 2,
        "figure4": 10,
        "figure5": 3 * 6,
        "controls": 4,
        "rivals": 11,
        "heads": 7,
    }


def test_a_swept_key_replaces_the_rows_that_set_it(plan):
    runs = plan("heads", swept={"analytic.head": ["ridge", "mine:Head"]})
    assert [run.config.analytic.head for run in runs] == ["ridge", "mine:Head"]
    assert rows(runs) == ["REAL", "mine:Head on RED"]


def test_a_pinned_key_replaces_the_study_s_own_values(plan):
    assert rows(plan("heads", {"analytic.head": "gkeal"})) == ["GKEAL on RED"]
    runs = plan("figure4", {"red.teacher_weight": "0.3", "red.epochs": "2"})
    assert [run.point for run in runs] == [{"red.teacher_weight": 0.3, "red.epochs": 2}]


def test_rows_that_are_defined_by_a_swept_key_run_once_and_show_their_own_value(plan):
    runs = plan("table2", swept={"red.teacher_weight": ["0.2", "0.20", "0.6"]})
    weights = [(run.row, run.config.red.teacher_weight) for run in runs if "+" in run.row]
    assert weights == [("+ labels", 0), ("+ teacher", 1), ("+ both", 0.2), ("+ both", 0.6)]
    assert all(run.point["red.teacher_weight"] == run.config.red.teacher_weight for run in runs)


def test_each_seed_meets_each_class_order_once(plan):
    def repeats(runs):
        return [(run.config.seed, run.config.data.order_seed) for run in runs]

    runs = plan("figure3", seeds=2, orders=2, only=["acil"])
    assert repeats(runs) == [(0, 1993), (0, 1994), (1, 1993), (1, 1994)]
    runs = plan("figure3", {"data.order_seed": "None"}, orders=2, only=["ACIL"])
    assert repeats(runs) == [(0, None), (0, 0)]
    assert repeats(plan("figure3", swept={"seed": ["5"]}, seeds=3, only=["REAL"])) == [(5, 1993)]


def test_the_rivals_share_the_teacher_and_a_supervised_backbone_is_not_called_real(plan):
    runs = plan("rivals")
    assert rows(runs) == ["REAL", *RIVALS]
    assert {run.config.analytic.backbone for run in runs[1:]} == {"supervised"}
    assert rows(plan("table1", {"analytic.backbone": "supervised", "phases": "5"})) == RIVALS


def test_the_controls(plan, tiny):
    acil, real, from_random, longer = runs = plan("controls")
    assert rows(runs)[:3] == ["ACIL", "REAL", "RED from random weights"]
    assert (real.config.red.start, from_random.config.red.start) == ("simsiam", "random")
    assert longer.config.analytic.backbone == "supervised"
    assert longer.config.supervised.epochs == stages.epochs_at_equal_compute(tiny())
    assert longer.config.supervised.epochs > acil.config.supervised.epochs


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"simsiam.loss": "contrastive"}, "REAL (contrastive loss)"),
        ({"simsiam.loss": "contrastive", "analytic.backbone": "supervised"}, "ACIL"),
        ({"analytic.backbone": "red+simsiam"}, "REAL (with SimSiam features)"),
        ({"analytic.backbone": "supervised+red"}, "Ridge on supervised + RED"),
        ({"analytic.backbone": "simsiam"}, "SimSiam alone"),
        (
            {"analytic.backbone": "simsiam", "simsiam.loss": "contrastive"},
            "SSL alone (contrastive loss)",
        ),
        ({"method": "lwf"}, "LwF on RED"),
        ({"backbone.pretrained": "org/weights"}, "Ridge (pretrained)"),
    ],
)
def test_a_run_is_named_for_what_it_runs(changes, name, plan):
    assert plan("rivals", changes)[0].row == name


def test_explicit_tasks_replace_the_study_s_phases(plan):
    assert [run.point for run in plan("table1", {"data.tasks": "4,6"}, only=["REAL"])] == [{}]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("heads", {"data.tasks": "4,6"}, {"phases": [1, 2]}), "data.tasks replaces phases"),
        (("heads", {}, {"analytic.widht": [1]}), "Did you mean analytic.width"),
        (("heads", {}, {"analytic.width": ["8", "0"]}), "analytic.width must be"),
        (("table2", {"backbone.pretrained": "org/weights"}), "compares trained backbones"),
        (("figure3", {}, {}, 0), "1 or more"),
        (("figure3", {}, {}, 1, 1, ["LwF"]), "Choose from 'ACIL', 'REAL'"),
    ],
)
def test_an_impossible_study_is_refused_before_any_run(arguments, words, plan):
    with pytest.raises(UsageError, match=words):
        plan(*arguments)
