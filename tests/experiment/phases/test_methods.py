"""The methods that train in each phase, on the four devices that all tests have."""

from pathlib import Path

import numpy as np
import pytest

from real_jax.experiment.config import load_config, override
from real_jax.experiment.interruptions import Interruptions
from real_jax.experiment.run import run
from real_jax.incremental import catalogue
from real_jax.support.errors import Interrupted, UsageError
from real_jax.training.loop import Request
from tests.experiment.phases.samples import DATASET, ONE_STAGE, last_scores

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_learner.py"
# For each version, the mean of the best scores and the spread of all. New ones need a new version.
FIGURES = {
    "lwf": {1: (31.52, 16.2)},
    "pass": {1: (1.22, 0.7071)},
    "lucir": {1: (0.9911, 0.02521)},
    "joint": {1: (12.32, 8.451)},
}


def settings(method):
    schedule = {"epochs": 2, "batch_size": 32, "learning_rate": 0.003}
    schedule |= {} if method == "joint" else {"distillation_weight": 3.0}
    changes = {f"{method}.{key}": value for key, value in schedule.items()}
    return {"method": method, "lucir.exemplars": 3, "pass.prototype_weight": 2.0, **changes}


def spy_on_reads(monkeypatch, kind):
    """Returns a dict that fills with the indices of the training images read in each phase."""
    reads, records, learn = {}, type(DATASET.train.records), kind.learn
    read, current = records.__getitem__, []

    def spied_read(self, index):
        if self is DATASET.train.records:
            reads.setdefault(current[-1] if current else None, set()).add(index)
        return read(self, index)

    def spied_learn(self, state, phase):
        current.append(phase.number)
        return learn(self, state, phase)

    monkeypatch.setattr(records, "__getitem__", spied_read)
    monkeypatch.setattr(kind, "learn", spied_learn)
    return reads


@pytest.mark.slow
@pytest.mark.parametrize("method", catalogue.METHODS)
def test_what_a_method_reads_scores_and_resumes(rerun, workdir, monkeypatch, caplog, method):
    reads = spy_on_reads(monkeypatch, catalogue.METHODS[method])
    results = rerun(settings(method))
    place = np.argsort(results["class_order"])[DATASET.train.labels]
    phases = np.searchsorted([4, 6, 8, 10], place, side="right")
    for number, num_old_classes in enumerate([0, 4, 6, 8]):
        kept = {"lucir": 3, "joint": 32}.get(method, 0)
        assert reads[number] >= set(np.flatnonzero(phases == number))
        assert len(reads[number]) == (phases == number).sum() + kept * num_old_classes
    assert results["keeps_exemplars"] == bool(kept)

    scores = last_scores(workdir, results)
    (workdir / "variants" / results["variant"] / "phases.json").unlink()
    reads.clear()
    with monkeypatch.context() as patch:
        patch.setattr(
            Interruptions, "request", lambda _: Request.STOP if 2 in reads else Request.CONTINUE
        )
        with pytest.raises(Interrupted, match=f"at step . of {method}, phase 2"):
            rerun(settings(method))
    reads.clear()
    assert rerun(settings(method))["phases"] == results["phases"]
    assert f"{method}, phase 2: resuming at step" in caplog.text and reads.keys() == {2, 3}
    np.testing.assert_array_equal(last_scores(workdir, results), scores)

    expected = FIGURES[method][catalogue.VERSIONS[method]]
    assert (scores.max(1).mean(), scores.std()) == pytest.approx(expected, rel=0.01)


def test_the_example_learner_trains_each_phase(tiny_overrides, workdir, monkeypatch, caplog):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    changes = {**tiny_overrides, **ONE_STAGE, "learner.epochs": 1}
    results = run(override(load_config(str(EXAMPLE)), changes), workdir, dataset=DATASET)
    assert results["first_top1"] > 50 and len(results["phases"]) == 4
    assert all(f"learner, phase {number}: epoch 1/1, drift" in caplog.text for number in (1, 2, 3))


@pytest.mark.parametrize("option", ["save_model", "save_features"])
def test_only_the_analytic_method_is_exported(rerun, tmp_path, option):
    with pytest.raises(UsageError, match=r"Only .* can be saved.*lwf"):
        rerun({"method": "lwf"}, **{option: tmp_path / "out.npz"})
