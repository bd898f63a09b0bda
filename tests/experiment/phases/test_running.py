import dataclasses
import json
import sys
from typing import NamedTuple

import numpy as np
import pytest

from real_jax.experiment.phases import checks
from real_jax.experiment.run import run
from real_jax.experiment.workdir import feature_cache
from real_jax.features import feature_map
from real_jax.incremental import catalogue, metrics
from real_jax.incremental.heads import Head, Ridge
from real_jax.support.errors import Interrupted, UsageError
from tests.experiment.phases.samples import DATASET, ONE_STAGE, damage, last_scores, stop_at
from tests.incremental.blobs import solve


@pytest.fixture
def learned(monkeypatch):
    """The number of classes in each phase that a ridge head learns."""
    calls, learn = [], Ridge.learn

    def spy(self, memory, phase):
        calls.append(phase.num_classes)
        return learn(self, memory, phase)

    monkeypatch.setattr(Ridge, "learn", spy)
    return calls


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """Writes the module `mine`, as a user would between two commands."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(scores):
        sys.modules.pop("mine", None)
        (tmp_path / "mine.py").write_text(
            "from real_jax.incremental.heads import Ridge\n"
            "class Mine(Ridge):\n"
            "    def scores(self, memory, features):\n"
            "        scores = super().scores(memory, features)\n"
            f"        return {scores}\n"
        )
        return {"analytic.head": "mine:Mine"}

    yield write
    sys.modules.pop("mine", None)


def test_what_the_results_hold(finished):
    workdir, results = finished
    scores = last_scores(workdir, results)
    assert scores.shape == (200, 10)
    assert results["last_top1"] == pytest.approx(
        100 * np.mean(scores.argmax(1) == np.r_[:200] // 20)
    )
    assert results["last_top1"] < results["last_top5"] and results["phases"][0]["top5"] is None
    assert [len(row) for row in results["accuracy_matrix"]] == [1, 2, 3, 4]
    assert results["gamma"] == 0.1 and results["keeps_exemplars"] is False
    seconds = results["cpu_seconds"]
    assert seconds["incremental"] == sum(seconds["phases"][1:]) > 0


@pytest.mark.parametrize(
    "protocol",
    [
        {"data.recurring": 0.4},
        {"data.shots": 3},
        {"data.imbalance": 10.0, "data.shuffle_tail": True, "data.recurring": 0.3},
    ],
    ids=["recurring classes", "few shots", "a recurring long tail"],
)
def test_the_ridge_head_equals_joint_training(rerun, workdir, tmp_path, protocol):
    results = rerun({**protocol, "supervised.epochs": 0}, save_features=tmp_path / "all.npz")
    saved = np.load(tmp_path / "all.npz")
    rows = np.asarray(feature_map.load(workdir / feature_map.FILE_NAME).rows(saved["features"]))
    is_train = saved["split"] == "train"
    x, y = rows[is_train], np.eye(10)[saved["labels"][is_train]]
    weights = solve(x, y, results["gamma"])
    if y.sum(0).max() > y.sum(0).min():
        lengths = np.sqrt((x @ weights * y).sum(0))
        weights /= lengths * np.mean(lengths / y.sum(0))
    np.testing.assert_allclose(last_scores(workdir, results), rows[~is_train] @ weights, atol=1e-4)


def test_a_finished_variant_is_reused_until_a_version_rises(rerun, finished, learned, monkeypatch):
    assert rerun() == finished[1] and not learned
    for count, version in enumerate([(metrics, "VERSION"), (feature_cache, "VERSION")], 1):
        monkeypatch.setattr(*version, 99)
        assert rerun()["variant"] == finished[1]["variant"] and len(learned) == 4 * count
    monkeypatch.setitem(catalogue.VERSIONS, "ridge", 99)
    rerun()
    assert len(learned) == 12


def test_zero_and_false_are_settings_too(rerun, finished):
    results = [
        finished[1],
        rerun({"analytic.gamma_share": "0"}),
        rerun({"analytic.calibrate": "false"}),
    ]
    assert len({result["variant"] for result in results}) == 3


def test_the_gamma_keys_of_format_1_are_translated(tiny):
    def translated(**values):
        analytic = tiny({f"analytic.{key}": text for key, text in values.items()}).analytic
        return analytic.gamma, analytic.gamma_share

    assert translated(gamma="0.5", relative_gamma="True", gamma_floor="0.03") == (0.1, 0.5)
    assert translated(gamma="0.5", relative_gamma="False", gamma_floor="0.03") == (0.5, None)
    assert translated(gamma_floor="0") == (0.1, 0)


def test_an_edited_head_resumes_nothing_and_replaces_its_figures(
    rerun, workdir, finished, own_module, monkeypatch
):
    stop_at(monkeypatch, 2)
    with pytest.raises(Interrupted):
        rerun(own_module("-scores"))
    assert rerun(own_module("scores"))["phases"] == finished[1]["phases"]
    results = rerun(own_module("-scores"))
    assert results["last_top1"] < 10
    stored = workdir / "variants" / results["variant"] / "results.json"
    assert json.loads(stored.read_text()) == results and len(list(stored.parents[1].iterdir())) == 2


@pytest.mark.parametrize(
    ("scores", "message"),
    [("scores * float('nan')", "80 of 80 images are NaN"), ("scores[:, 1:]", "each of 4 classes")],
)
def test_scores_that_mean_nothing_are_refused(rerun, own_module, scores, message):
    with pytest.raises(UsageError, match=message):
        rerun(own_module(scores))


@pytest.mark.parametrize("pattern", ["features/*/*", "variants/*/phases.json", "variants/*/pred*"])
def test_damaged_work_is_done_again(rerun, workdir, finished, pattern, caplog):
    path = sorted(workdir.glob(pattern))[0]
    damage(path)
    results = rerun()
    assert f"{path} is damaged" in caplog.text
    assert results["phases"] == finished[1]["phases"]
    np.testing.assert_array_equal(last_scores(workdir, results), last_scores(*finished))
    caplog.clear()
    rerun()
    assert "is damaged" not in caplog.text


@pytest.mark.parametrize(
    ("damaged", "phases"), [([], [10]), ([3], [8, 10]), ([2, 3], [4, 6, 8, 10])]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    rerun, workdir, finished, learned, monkeypatch, damaged, phases
):
    next(workdir.glob("variants/*/phases.json")).unlink()
    stop_at(monkeypatch, 3)
    with pytest.raises(Interrupted, match="after 3 of 4 phases"):
        rerun()
    assert len(list(workdir.glob("variants/*/checkpoints/*/*"))) == 2
    for number in damaged:
        damage(next(workdir.glob(f"variants/*/checkpoints/*/after-{number}.safetensors")))
    learned.clear()
    results = rerun()
    assert learned == phases and results["phases"] == finished[1]["phases"]
    np.testing.assert_array_equal(last_scores(workdir, results), last_scores(*finished))
    assert not list(workdir.glob("variants/*/checkpoints"))


class Means(NamedTuple):
    rows: list


@dataclasses.dataclass(frozen=True)
class ListOfMeans(Head):
    def learn(self, memory, phase):
        means = [phase.features[phase.labels == c].mean(0) for c in np.unique(phase.labels)]
        return Means([*(memory.rows if memory else []), *means])

    def scores(self, memory, features):
        return -np.linalg.norm(features[:, None] - np.array(memory.rows), axis=-1)


def test_a_head_of_one_s_own_resumes_any_pytree(rerun, monkeypatch):
    changes = {"analytic.head": f"{__name__}:ListOfMeans"}
    whole = rerun(changes)
    stop_at(monkeypatch, 2)
    with pytest.raises(Interrupted):
        rerun(changes)
    assert rerun(changes)["phases"] == whole["phases"] and whole["last_top1"] > 50


def test_too_small_a_gamma_is_refused_with_one_that_works(rerun):
    changes = {"analytic.gamma_share": 0.0, "analytic.width": 160}
    with pytest.raises(UsageError, match=r"--config.analytic.gamma=") as refusal:
        rerun({**changes, "analytic.gamma": 1e-14})
    enough = str(refusal.value).split("gamma=")[1].split(";")[0]
    assert rerun({**changes, "analytic.gamma": enough})["gamma"] == float(enough)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"analytic.width": 10**6}, r"analytic.width is 1000000.* 16.0 GB. Choose 18257 or less"),
        ({"method": "lwm"}, "Choose one of analytic, lwf"),
        ({"method": "real_jax.incremental.heads:Ridge"}, r"must subclass .*Learner"),
        ({"method": "lwf", "lwf.batch_size": 6}, "lwf.batch_size is 6"),
        ({"method": "lwf", "analytic.backbone": "red+simsiam"}, "trains one backbone"),
    ],
)
def test_refusals_come_before_any_training(tiny, tmp_path, monkeypatch, changes, message):
    assert checks.usable_memory() > 10**8
    monkeypatch.setattr(checks, "usable_memory", lambda: 16 * 10**9)
    with pytest.raises(UsageError, match=message):
        run(tiny({**ONE_STAGE, **changes}), tmp_path, dataset=DATASET)
    assert not list(tmp_path.iterdir())
