"""Which runs are averaged, what their rows are called, and the figures in the tables."""

import pytest

from real_jax.report import published, summaries, tables
from real_jax.report.rows import overview_rows, study_rows

CIFAR = {"data.name": "cifar100"}
HALF_FIRST = (50, *[5] * 10)
LUCIR = {"method": "lucir", "analytic.backbone": "supervised"}


def as_dicts(table):
    return [dict(zip(table.header, line, strict=True)) for line in table.rows]


def overview(*runs, **renamed):
    return as_dicts(summaries.overview_table(*overview_rows({"w": list(runs)}, renamed)))


def test_seeds_and_class_orders_are_averaged_and_counted(results):
    repeats = [({}, 40.0), ({"seed": 1}, 50.0), ({"data.order_seed": 7}, 60.0)]
    (row,) = overview(*(results(changes, top1=top1) for changes, top1 in repeats))
    assert (row["Seeds"], row["Class orders"], row["Last top-1"]) == ("2", "2", "50.00 ± 10.00")


@pytest.mark.parametrize(
    ("paths", "digests", "num_rows"),
    [("ab", "xy", 2), ("aa", "xy", 2), ("ab", "xx", 1), ("ab", [None, None], 2)],
)
def test_only_runs_on_the_same_images_are_averaged(paths, digests, num_rows, results):
    runs = [
        results({"seed": seed, "data.path": path}, dataset_sha256=digest)
        for seed, (path, digest) in enumerate(zip(paths, digests, strict=True))
    ]
    rows, _ = overview_rows({"w": runs})
    assert len({row.title for row in rows}) == len(rows) == num_rows


def test_seeds_that_were_trained_by_different_code_are_not_averaged(results):
    folders = ["red-seed0-before", "red-seed1-before", "red-seed2-after"]
    runs = [results({"seed": i}, stages={"red": {"folder": f}}) for i, f in enumerate(folders)]
    assert [row["Seeds"] for row in overview(*runs)] == ["2", "1"]


def test_a_rerun_of_one_seed_is_not_taken_for_another(results, study):
    first, again = results(), results()
    assert [row["Seeds"] for row in overview(first, again)] == ["1", "1"]
    twice = study("heads", ("A", {}, first), ("A", {}, first))
    (row,) = as_dicts(summaries.study_tables(twice, study_rows(twice))[""])
    assert (row["Seeds"], row["Last top-1"]) == ("1", "50.00")


def test_each_row_shows_what_sets_it_apart(results):
    _, wide, small_base, pretrained, acil = overview(
        results(),
        results({"analytic.width": 7}),
        results({"data.base_share": 0.2}, tasks=(2, 4, 4)),
        results({"backbone.pretrained": "org/weights"}),
        results({"analytic.backbone": "supervised", "red.epochs": 9}),
    )
    assert "Data" not in wide  # All rows have the same.
    assert wide["Other settings"] == "analytic.width=7"
    assert small_base["Classes"] == "2 + 2×4"
    assert pretrained["Backbone"] == "pretrained org/weights"
    assert (acil["Method"], acil["Other settings"]) == ("ACIL", "")


def test_a_renamed_row_keeps_its_mark(results):
    rows = overview(results(), results(LUCIR, keeps_exemplars=True), REAL="Ours", **{"2": "Replay"})
    assert [row["Method"] for row in rows] == ["Ours", "Replay (keeps exemplars)"]


def test_the_first_phase_s_accuracy_and_top5_are_shown(results):
    run = results(last_top5=90.0)
    run["phases"][0]["top1"] = 77.0
    (row,) = overview(run)
    assert (row["First top-1 (A₀)"], row["Last top-5"]) == ("77.00", "90.00")
    assert "Last top-5" not in overview(results())[0]


def test_a_supervised_backbone_in_a_study_of_the_first_release_is_not_called_real(results, study):
    old = study("table1", ("REAL", {}, results({"analytic.backbone": "supervised"}, stages={})))
    assert [row.name for row in study_rows(old)] == ["ACIL"]


def test_the_ratios_are_to_the_best_rivals_and_never_to_joint_training(results, study):
    def run(name, changes, top1, seconds, **others):
        return name, {}, results(changes, top1=top1, cpu_seconds={"incremental": seconds}, **others)

    rivals = study(
        "rivals",
        run("REAL", {}, 60.0, 10.0),
        run("LwF", {"method": "lwf"}, 20.0, 100.0),
        run("FeCAM", {"analytic.head": "fecam"}, 50.0, 20.0),
        run("LUCIR", LUCIR, 64.0, 200.0, keeps_exemplars=True),
        run("Joint", {"method": "joint"}, 70.0, 900.0, keeps_exemplars=True),
    )
    found = summaries.study_tables(rivals, study_rows(rivals))
    assert as_dicts(found[""])[1]["CPU seconds"] == "100.00"
    assert found["ratios"].rows == [
        ["REAL", "FeCAM", "1.200", "1.200", "0.500"],
        ["REAL", "LUCIR (keeps exemplars)", "0.938", "0.938", "0.050"],
    ]


def test_measured_rivals_stand_beside_the_cited_ones(results, study):
    table1 = study(
        "table1",
        ("REAL", {"phases": 5}, results(CIFAR, top1=61.0, tasks=(50, *[10] * 5))),
        ("REAL", {"phases": 10}, results(CIFAR, top1=62.0, tasks=HALF_FIRST)),
        ("LUCIR", {"phases": 10}, results(CIFAR | LUCIR, tasks=HALF_FIRST, keeps_exemplars=True)),
    )
    table = summaries.study_tables(table1, study_rows(table1))["cifar100"]
    real, lucir, *cited = table.rows
    assert real[0].startswith("REAL (measured") and real[1:4] == ["61.00", "62.00", ""]
    assert lucir[0].startswith("LUCIR (measured") and "keeps exemplars" in lucir[0]
    assert {row[0]: row[2::4] for row in cited}["REAL (cited, ResNet-18)"] == ["71.58", "64.61"]
    assert "FOSTER (cited, keeps exemplars)" in tables.plain(table)


@pytest.mark.parametrize(
    ("changes", "tasks"),
    [
        ({"data.holdout": 0.1}, HALF_FIRST),
        ({"data.name": "flowers"}, HALF_FIRST),
        ({"data.recurring": 0.2}, HALF_FIRST),
        ({"backbone.pretrained": "org/weights"}, HALF_FIRST),
        ({"data.cold_start": True}, [10] * 10),
        ({}, (50, 20, 10, 10, 5, 5)),
    ],
)
def test_published_figures_are_only_for_the_paper_s_protocol(changes, tasks, results):
    assert published.benchmark_of(results(CIFAR, tasks=HALF_FIRST)) == ("cifar100", 10)
    assert published.benchmark_of(results(CIFAR | changes, tasks=tasks)) is None
