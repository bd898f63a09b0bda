"""Every experiment of the paper on the digits, and the report on them."""

import copy
import csv
import json
import statistics

import pytest

from real_jax.cli import main
from real_jax.report import published, summaries, tables

COMMANDS = {
    "table1": ["--seeds=2"],
    "table2": [],
    "figure3": [],
    "figure4": ["--sweep=red.teacher_weight=0.4,1"],
    "figure5": ["--sweep=red.teacher_weight=0.4", "--sweep=red.epochs=1,2"],
    "heads": [],
}


@pytest.fixture(scope="module")
def workdir(tiny_overrides, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("studies") / "=1+1 <b>$x_$ & co"
    common = ["--config=digits", f"--workdir={workdir}"]
    common += [f"--config.{key}={value}" for key, value in tiny_overrides.items()]
    assert main(["run", *common]) == 0
    for study, extra in COMMANDS.items():
        assert main(["paper", study, *common, *extra]) == 0
    assert main(["report", str(workdir)]) == 0
    return workdir


def read_table(workdir, name):
    with open(workdir / "report" / f"{name}.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def runs_of(workdir, name):
    return [run["results"] for run in read_json(workdir / "studies" / f"{name}.json")["runs"]]


def test_table1_has_the_mean_and_spread_over_seeds(workdir):
    runs = runs_of(workdir, "table1")
    assert [run["config"]["seed"] for run in runs] == [0, 1]
    last = [run["last_top1"] for run in runs]
    (row,) = read_table(workdir, "table1")
    assert (row["phases"], row["Seeds"]) == ("5", "2")
    assert row["Last top-1"] == f"{statistics.mean(last):.2f} ± {statistics.stdev(last):.2f}"


@pytest.mark.parametrize(
    ("name", "group", "key", "values"),
    [
        ("table2", "red", "teacher_weight", [0.4, 0.0, 1.0, 0.4]),
        ("table2", "analytic", "backbone", ["simsiam", "red", "red", "red"]),
        ("figure3", "analytic", "backbone", ["supervised", "red"]),
        ("figure4", "red", "teacher_weight", [0.4, 1.0]),
        ("figure5", "red", "epochs", [1, 2]),
        ("heads", "analytic", "head", ["ridge", "gkeal", "dsal", "nearest_mean", "fine_tuned"]),
    ],
)
def test_each_row_is_its_own_variant(workdir, name, group, key, values):
    runs = runs_of(workdir, name)
    assert [run["config"][group][key] for run in runs] == values
    assert len({run["variant"] for run in runs}) == len(values)
    for row, run in zip(read_table(workdir, name), runs, strict=True):
        stored = read_json(workdir / "variants" / run["variant"] / "results.json")
        assert row["Last top-1, new"] == f"{stored['last_new_top1']:.2f}"
        assert row["Average top-1"] == f"{stored['average_top1']:.2f}"


def test_studies_share_stages_and_leave_the_latest_run_alone(workdir):
    assert len(list(workdir.glob("stages/supervised-*"))) == 2  # One for each seed.
    assert len(list(workdir.glob("stages/red-*"))) == 5
    assert read_json(workdir / "results.json")["config"]["analytic"]["head"] == "ridge"


def test_the_page_is_self_contained_and_names_stay_text(workdir):
    report = workdir / "report"
    page = (report / "report.html").read_text("utf-8")
    assert (
        page.count('src="data:image/png') == page.count("src=") == len(list(report.glob("*.png")))
    )
    assert "<b>" not in page and "&lt;b&gt;" in page
    assert "(cited" not in page
    assert read_table(workdir, "runs")[0]["Workdir"] == f"'{workdir.name}"
    assert r"\$x\_\$ \& co" in (report / "runs.tex").read_text("utf-8")
    assert r"\<b\>" in (report / "runs.md").read_text("utf-8")


def test_published_figures_appear_only_for_the_same_protocol(workdir):
    run = read_json(workdir / "results.json")
    run["config"]["data"]["name"], run["config"]["phases"] = "cifar100", 10
    run["phases"][-1] |= {"num_classes": 100, "num_images": 10_000}
    run["num_train_images"] = 50_000
    table = summaries.comparison_tables({("ours",): [run]})["cifar100"]
    rows = {row[0]: row[1:] for row in table.rows}
    assert rows["REAL (cited, ResNet-18)"][1::4] == ["71.58", "64.61"]
    assert table.rows[0][6] == f"{run['last_top1']:.2f}" and "measured" in table.rows[0][0]
    assert "FOSTER (cited, keeps exemplars)" in tables.plain(table)
    for key, value in (("holdout", 0.1), ("base_share", 0.4), ("name", "flowers")):
        other = copy.deepcopy(run)
        other["config"]["data"][key] = value
        assert published.benchmark_of(other) is None


def test_a_rerun_on_other_data_is_not_taken_for_another_seed(workdir):
    run = read_json(workdir / "results.json")
    other_seed = run | {"variant": "b", "config": run["config"] | {"seed": 1}}
    for ignored in ((), ("phases",)):
        groups = summaries.group_variants("w", [run, other_seed, run | {"variant": "c"}], ignored)
        assert {label: len(runs) for (_, label), runs in groups.items()} == {"": 2, "variant c": 1}


def test_the_best_recipe_runs_through_the_gpu_command(tmp_path, capsys):
    changes = {"data.name": "digits", "data.image_size": 16, "data.resize": 16, "phases": 5}
    changes |= {"backbone.blocks": "0,1,1,1", "backbone.widths": "4,8,8,8"}
    changes |= {"supervised.epochs": 1, "analytic.width": 256}
    command = ["paper", "table1", "--config=cifar100_best", "--seeds=1", f"--workdir={tmp_path}"]
    assert main([*command, *(f"--config.{key}={value}" for key, value in changes.items())]) == 0
    (run,) = runs_of(tmp_path, "table1")
    (stage,) = (tmp_path / "stages").iterdir()
    assert read_json(stage / "stage.json")["settings"]["augmentation"]["trivial"]
    assert run["last_top1"] > 50
    assert f"{run['last_top1']:.2f}" in capsys.readouterr().out


def test_a_report_on_nothing_is_refused(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "no finished run" in capsys.readouterr().err
