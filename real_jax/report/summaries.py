"""Results as tables."""

import statistics
from collections.abc import Iterable
from typing import Any

from real_jax.report import published
from real_jax.report.tables import Table
from real_jax.support.settings import flatten

Results = dict[str, Any]
Groups = dict[tuple[str, ...], list[Results]]  # The runs of each seed, by their labels.

_COLUMNS = {
    "average_top1": "Average top-1",
    "last_top1": "Last top-1",
    "last_base_top1": "Last top-1, base",
    "last_new_top1": "Last top-1, new",
    "forgetting": "Forgetting",
}
_NOT_SETTINGS = ("seed", "checkpoint_seconds", "data.path", "data.workers")
_SPREAD = "± is the standard deviation over seeds."


def mean_and_spread(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return f"{known[0]:.2f}" if known else ""
    return f"{statistics.mean(known):.2f} ± {statistics.stdev(known):.2f}"


def phases_table(results: Results) -> Table:
    keys = ("top1", "base_top1", "new_top1")
    rows = [
        [str(number), str(phase["num_classes"]), *(mean_and_spread([phase[key]]) for key in keys)]
        for number, phase in enumerate(results["phases"])
    ]
    title = "Top-1 on {scored_on} images, in percent".format(**results)
    note = "average top-1 {average_top1:.2f}, last top-1 {last_top1:.2f}".format(**results)
    return Table(title, ["Phase", "Classes", "All", "Base", "New"], rows, 0, note)


def group_study(study: dict[str, Any]) -> Groups:
    groups: Groups = {}
    for run in study["runs"]:
        groups.setdefault((run["row"], *map(str, run["point"].values())), []).append(run["results"])
    return groups


def study_table(study: dict[str, Any]) -> Table:
    labels = ["Variant", *study["runs"][0]["point"]]
    return _table(study["title"], labels, group_study(study), study["note"])


def group_variants(name: str, variants: list[Results], ignored: tuple[str, ...] = ()) -> Groups:
    """Labels a workdir's variants by the settings in which they differ from its first."""
    first = flatten(variants[0]["config"])
    groups: Groups = {}
    for results in variants:
        changed = [
            f"{key}={value}"
            for key, value in flatten(results["config"]).items()
            if value != first.get(key) and key not in _NOT_SETTINGS + ignored
        ]
        label = ", ".join(changed)
        earlier = groups.get((name, label), [])
        if any(_same(run, results, ("seed", *ignored)) for run in earlier):  # Other data or code.
            label = ", ".join([*changed, f"variant {results['variant']}"])
        groups.setdefault((name, label), []).append(results)
    return groups


def _same(a: Results, b: Results, keys: tuple[str, ...]) -> bool:
    return all(a["config"][key] == b["config"][key] for key in keys)


def runs_table(groups: Groups) -> Table:
    return _table("All runs", ["Workdir", "Differs from its first row in"], groups)


def comparison_tables(groups: Groups) -> dict[str, Table]:
    """For each benchmark of Table 1 that was run: our runs, then the published figures."""
    cells = [(metric, phases) for metric in published.METRICS for phases in published.PHASES]
    ours: dict[str, list[list[str]]] = {}
    for labels, runs in groups.items():
        for benchmark in sorted(filter(None, set(map(published.benchmark_of, runs)))):
            same = [run for run in runs if published.benchmark_of(run) == benchmark]
            figures = [
                mean_and_spread(run[metric] for run in same if run["config"]["phases"] == phases)
                for metric, phases in cells
            ]
            label = f"{', '.join(filter(None, labels))} (measured, {_network(same[0])})"
            ours.setdefault(benchmark, []).append([label, *figures])
    header = ["Method", *(f"{_COLUMNS[metric].split()[0]}, K={phases}" for metric, phases in cells)]
    note = "Top-1 in percent. Cited figures are from Table 1 of arXiv 2403.13522 v1."
    tables = {}
    for benchmark, rows in ours.items():
        cited = published.cited_rows(benchmark).items()
        rows += [[label, *(figures.get(cell, "") for cell in cells)] for label, figures in cited]
        tables[benchmark] = Table(f"{benchmark} beside the paper's Table 1", header, rows, 1, note)
    return tables


def _network(results: Results) -> str:
    backbone = results["config"]["backbone"]
    if backbone["kind"] != "resnet":
        return backbone["kind"]
    return f"ResNet-{2 * sum(backbone['blocks']) + 2} to {backbone['widths'][-1]} channels"


def _table(title: str, labels: list[str], groups: Groups, note: str = "") -> Table:
    rows = [
        [*names, str(len(runs)), *(mean_and_spread(run[key] for run in runs) for key in _COLUMNS)]
        for names, runs in groups.items()
    ]
    scored_on = " or ".join(sorted({run["scored_on"] for runs in groups.values() for run in runs}))
    has_spread = any(len(runs) > 1 for runs in groups.values())
    notes = [f"In percent, on {scored_on} images.", _SPREAD * has_spread, note]
    header = [*labels, "Seeds", *_COLUMNS.values()]
    return Table(title, header, rows, len(labels), " ".join(filter(None, notes)))
