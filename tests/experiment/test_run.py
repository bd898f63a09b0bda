import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

from real_jax.data.arrays import from_arrays
from real_jax.data.protocol import class_order
from real_jax.experiment.run import run

DIGITS = load_digits()
IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target
TRAIN, TEST = (IMAGES[:600], LABELS[:600]), (IMAGES[600:800], LABELS[600:800])
DATASET = from_arrays(*TRAIN, *TEST)


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    return workdir, run(tiny(), workdir, dataset=DATASET)


@pytest.fixture
def workdir(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def retrained(results, finished):
    """The stages for which a run did not use the finished run's folder."""
    before = finished[1]["stages"]
    return [n for n, stage in results["stages"].items() if stage["folder"] != before[n]["folder"]]


def predictions(workdir, results):
    return load_file(workdir / "variants" / results["variant"] / "predictions.safetensors")[
        "predictions"
    ]


def test_what_a_run_leaves(finished):
    workdir, results = finished
    assert json.loads((workdir / "results.json").read_text()) == results
    assert [phase["num_classes"] for phase in results["phases"]] == [5, 6, 7, 8, 9, 10]
    assert results["phases"][-1]["num_images"] == 200
    assert results["last_top1"] == results["phases"][-1]["top1"] > 30
    assert results["class_order"] == class_order(10, 1993).tolist()
    assert {"spread", "knn_top1"} <= results["stages"]["simsiam"]["epochs"][-1].keys()
    assert (workdir / "accuracy.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(workdir.glob("*/*/events"))) == 4
    assert len(list(workdir.glob("stages/*/checkpoints/*"))) == 3


def test_other_phases_reuse_everything_and_predict_the_same(tiny, finished, workdir, capsys):
    features = sorted(workdir.glob("features/*/*"))
    results = run(tiny({"phases": "2"}), workdir, dataset=DATASET)
    assert capsys.readouterr().err.count("reusing") == 3
    assert sorted(workdir.glob("features/*/*")) == features
    assert [phase["num_classes"] for phase in results["phases"]] == [5, 8, 10]
    np.testing.assert_array_equal(predictions(workdir, results), predictions(*finished))
    assert len(list(workdir.glob("variants/*/results.json"))) == 2
    assert json.loads((workdir / "results.json").read_text())["config"]["phases"] == 2


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        ({"red.teacher_weight": "0.9"}, ["red"]),
        ({"supervised.epochs": "2"}, ["supervised", "red"]),
        ({"data.order_seed": "None"}, ["supervised", "simsiam", "red"]),
    ],
)
def test_a_change_reruns_just_what_lies_downstream(tiny, finished, workdir, change, stages):
    results = run(tiny(change), workdir, dataset=DATASET)
    assert retrained(results, finished) == stages
    assert results["backbone_sha256"] != finished[1]["backbone_sha256"]
    assert len(list(workdir.glob("features/*"))) == 2


def test_backbones_see_neither_test_labels_nor_later_classes(tiny, finished, tmp_path):
    images = TRAIN[0].copy()
    is_later = np.isin(TRAIN[1], class_order(10, 1993)[5:])
    images[is_later] = 255 - images[is_later]
    shuffled = np.random.default_rng(0).permutation(TEST[1])
    results = run(tiny(), tmp_path, dataset=from_arrays(images, TRAIN[1], TEST[0], shuffled))
    assert results["last_top1"] < 25
    for stage in results["stages"].values():
        weights = f"stages/{stage['folder']}/backbone.safetensors"
        assert (tmp_path / weights).read_bytes() == (finished[0] / weights).read_bytes()


def test_the_classifier_does_not_see_test_labels(tiny, finished, workdir):
    shuffled = np.random.default_rng(0).permutation(TEST[1])
    results = run(tiny(), workdir, dataset=from_arrays(*TRAIN, TEST[0], shuffled))
    place = np.argsort(class_order(10, 1993))
    by_image = [
        np.asarray(predicted)[np.argsort(np.argsort(place[labels], kind="stable"))]
        for predicted, labels in (
            (predictions(workdir, results), shuffled),
            (predictions(*finished), TEST[1]),
        )
    ]
    np.testing.assert_array_equal(*by_image)


def test_two_base_classes_and_labels_as_given(tiny, tmp_path):
    labels = np.array([7, 42, 1000])[TRAIN[1] % 3]
    config = tiny({"phases": "1", "data.holdout": "0.2", "analytic.backbone": "supervised"})
    results = run(config, tmp_path, dataset=from_arrays(TRAIN[0], labels))
    assert sorted(results["class_order"]) == [7, 42, 1000]
    assert [phase["num_classes"] for phase in results["phases"]] == [2, 3]
    assert results["scored_on"] == "held-out"
    assert list(results["stages"]) == ["supervised"]


EDITS = {
    "seed": ["0", "1"],
    "phases": ["1", "5"],
    "data.shots": ["0", "4"],
    "data.recurring": ["0", "0.3"],
    "data.flip": ["false", "true"],
    "supervised.weight_decay": ["0", "0.0005"],
    "red.teacher_weight": ["0", "0.4"],
    "analytic.backbone": ["red", "supervised"],
    "analytic.head": ["ridge", "dsal", "fecam"],
    "analytic.compensation": ["0", "0.6"],
    "analytic.gamma_share": ["0", "auto", "0.3"],
    "analytic.calibrate": ["false", "auto", "true"],
    "analytic.mirror": ["false", "true"],
    "analytic.standardise": ["false", "true"],
}


@pytest.mark.slow
def test_after_random_edits_a_rerun_equals_a_fresh_run(tiny, workdir, tmp_path):
    def outcome(folder):
        results = run(tiny(changes), folder, dataset=DATASET)
        last = load_file(folder / "variants" / results["variant"] / "predictions.safetensors")
        timed = ("cpu_seconds", "stages", "checksum")
        return {k: v for k, v in results.items() if k not in timed}, last["scores"].tobytes()

    rng, changes = np.random.default_rng(0), {}
    for edit, keys in enumerate(np.array_split(rng.permutation(list(EDITS)), 5)):
        changes |= {str(key): str(rng.choice(EDITS[key])) for key in keys}
        assert outcome(workdir) == outcome(tmp_path / f"fresh-{edit}"), changes
