"""Studies on the digits, through the command line."""

import csv
import json
import statistics

import pytest

from real_jax.cli import main
from tests.data.samples import pictures, write_folder


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture(scope="module")
def command(workdir, tiny_overrides):
    def command(*words):
        common = ["--config=digits", f"--workdir={workdir}", "--config.phases=1"]
        common += [f"--config.{key}={value}" for key, value in tiny_overrides.items()]
        return main([*words[:2], *common, *words[2:]])

    return command


@pytest.fixture(scope="module")
def sweep(command):
    return lambda *words: command("sweep", *words, "--config.analytic.backbone=supervised")


def runs_in(path):
    return [run["results"] for run in json.loads(path.read_text("utf-8"))["runs"]]


def test_each_swept_folder_is_scored_under_its_own_label(sweep, workdir, tmp_path):
    splits = {"train": pictures(16, seed=0), "test": pictures(4, seed=1)}
    folders = {write_folder(tmp_path / names, splits, names): names for names in ("abcd", "wxyz")}
    words = f"--sweep=data.path={','.join(map(str, folders))}", "--config.supervised.epochs=0"
    assert sweep("folders", *words) == 0
    runs = runs_in(workdir / "studies" / "folders.json")
    assert ["".join(sorted(run["class_order"])) for run in runs] == list(folders.values())


def test_each_swept_subset_is_scored_under_its_own_label(sweep, workdir, tmp_path):
    lists = {tmp_path / "low.txt": [0, 1, 2, 3], tmp_path / "high.txt": [6, 7, 8, 9]}
    for path, classes in lists.items():
        path.write_text("\n".join(map(str, classes)))
    assert sweep("subsets", f"--sweep=data.classes={','.join(map(str, lists))}") == 0
    runs = runs_in(workdir / "studies" / "subsets.json")
    assert [sorted(run["class_order"]) for run in runs] == list(lists.values())
    assert runs[0]["dataset_sha256"] != runs[1]["dataset_sha256"]


def test_the_spread_is_over_class_orders(sweep, workdir, capsys):
    assert sweep("orders", "--orders=2", "--row", "Narrow", "analytic.width=32") == 0
    first, second = runs = runs_in(workdir / "studies" / "orders.json")
    assert first["class_order"] != second["class_order"]
    assert first["dataset_sha256"] == second["dataset_sha256"]
    assert first["config"]["analytic"]["width"] == 32
    last, shown = [run["last_top1"] for run in runs], capsys.readouterr().out
    assert f"{statistics.mean(last):.2f} ± {statistics.stdev(last):.2f}" in shown
    assert "Narrow" in shown and "over class orders" in shown
    assert not (workdir / "results.json").exists()


def test_a_study_with_other_settings_leaves_the_earlier_one(sweep, workdir):
    def stored():
        paths = sorted((workdir / "studies").glob("gamma*"), key=lambda path: path.stem)
        return [[run["config"]["analytic"]["gamma"] for run in runs_in(path)] for path in paths]

    for gammas, expected in (
        ("1", [[1]]),
        ("1,2", [[1, 2]]),
        ("3", [[3], [1, 2]]),
        ("1,2", [[1, 2], [3]]),
    ):
        assert sweep("gamma", f"--sweep=analytic.gamma={gammas}") == 0
        assert stored() == expected


def test_lists_are_swept_in_brackets(sweep, workdir):
    assert sweep("tasks", "--sweep=data.tasks=[5,5],[5,2,3]") == 0
    assert [len(run["phases"]) for run in runs_in(workdir / "studies" / "tasks.json")] == [2, 3]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["../up"], "Cannot name a study"),
        (["table1"], "is taken"),
        (["mine", "--sweep=phases"], "Write it like"),
        (["mine", "--row", "phases=2"], "its own name"),
        (["cut"], "cut.json is damaged"),
    ],
)
def test_a_bad_study_is_refused(words, complaint, sweep, tmp_path, capsys):
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies" / "cut.json").write_text('{"format": 1, "na')
    assert sweep(*words, f"--workdir={tmp_path}") == 2
    assert complaint in capsys.readouterr().err and not (tmp_path / "stages").exists()


@pytest.mark.slow
def test_the_paper_s_studies_run_share_their_stages_and_are_reported(command, tmp_path):
    studies = {
        "rivals": (3, ["--only=REAL", "--only=FeCAM", "--only=LUCIR", "--config.lucir.epochs=1"]),
        "table1": (1, ["--seeds=1", "--only=REAL"]),
        "controls": (3, ["--only=ACIL", "--only=REAL", "--only=RED from random weights"]),
    }
    for name, (_, words) in studies.items():
        assert command("paper", name, f"--workdir={tmp_path}", *words) == 0
    assert len(list(tmp_path.glob("stages/simsiam-*"))) == 1
    assert main(["report", str(tmp_path)]) == 0
    assert "Training CPU seconds" in (tmp_path / "report" / "controls.md").read_text("utf-8")
    assert "REAL,FeCAM," in (tmp_path / "report" / "rivals-ratios.csv").read_text("utf-8")
    for name, (count, _) in studies.items():
        runs = runs_in(tmp_path / "studies" / f"{name}.json")
        assert len({run["variant"] for run in runs}) == count
        rows = csv.DictReader((tmp_path / "report" / f"{name}.csv").read_text("utf-8").splitlines())
        for row, run in zip(rows, runs, strict=True):
            assert row["Last top-1"] == f"{run['last_top1']:.2f}"
            keeps_exemplars = run["config"]["method"] == "lucir"
            assert ("keeps exemplars" in row["Variant"]) == keeps_exemplars
