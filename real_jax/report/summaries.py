"""Results as tables."""

import collections
import statistics
from collections.abc import Sequence

from real_jax.report import naming, published
from real_jax.report.records import Results, StudyRecord
from real_jax.report.rows import Row, repeat_of
from real_jax.report.tables import Table

_HEADERS = {
    "average_top1": "Average top-1",
    "last_top1": "Last top-1",
    "first_top1": "First top-1 (A₀)",
    "last_base_top1": "Last top-1, base",
    "last_new_top1": "Last top-1, new",
    "last_top5": "Last top-5",
    "forgetting": "Forgetting",
}
_TIME_HEADER = {"cpu_seconds": "CPU seconds"}
_TIME_NOTE = "CPU seconds are those of the phases after the first, their features included."


def mean_and_spread(values: Sequence[float]) -> str:
    """Returns the mean, with the sample's standard deviation if there are several values."""
    if len(values) < 2:
        return f"{values[0]:.2f}" if values else ""
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"


def phases_table(results: Results) -> Table:
    """Returns one run's accuracy after each phase."""
    headers = {"top1": "All", "base_top1": "Base", "new_top1": "New", "top5": "Top-5"}
    phases = results["phases"]
    keys = [key for key in headers if key != "top5" or phases[-1].get(key) is not None]
    lines = [
        [str(number), str(phase["num_classes"])]
        + ["" if phase[key] is None else f"{phase[key]:.2f}" for key in keys]
        for number, phase in enumerate(phases)
    ]
    method = naming.marked(naming.method_of(results), results)
    title = f"{method}: top-1 on {results['scored_on']} images, in percent"
    note = "average top-1 {average_top1:.2f}, last top-1 {last_top1:.2f}".format(**results)
    return Table(title, ["Phase", "Classes", *map(headers.__getitem__, keys)], lines, 0, note)


def overview_table(rows: list[Row], usual_settings: str) -> Table:
    notes = [f"Unless a row says otherwise: {usual_settings}."] * bool(usual_settings)
    if "Classes" in rows[0].columns:
        notes.append('Under Classes, "50 + 10×5" is 50 base classes, then 10 phases of 5.')
    return _table("All runs", rows, _HEADERS, notes)


def study_tables(study: StudyRecord, rows: list[Row]) -> dict[str, Table]:
    """Returns a study's own table, and then any that compare it with others, by a word for each."""
    methods = ((row.name, naming.method_of(row.runs[0])) for row in rows)
    unnamed = dict.fromkeys(method for name, method in methods if method not in name)
    notes = [f"What ran: {'; '.join(unnamed)}." * bool(unnamed), study["note"]]
    if study["name"] == "rivals":
        timed = _table(study["title"], rows, _HEADERS | _TIME_HEADER, [*notes, _TIME_NOTE])
        ratios = _ratios_table(rows)
        return {"": timed} | ({"ratios": ratios} if ratios.rows else {})
    times = {"training_cpu_seconds": "Training CPU seconds"} if study["name"] == "controls" else {}
    own = {"": _table(study["title"], rows, _HEADERS | times, notes)}
    return own | comparison_tables(rows) if study["name"] == "table1" else own


def _ratios_table(rows: list[Row]) -> Table:
    """Divides the figures of a study's first variant by those of its best rivals."""
    by_point = collections.defaultdict(list)
    for row in rows:
        by_point[repr(row.point)].append(row)
    headers = {key: _HEADERS[key] for key in published.METRICS} | _TIME_HEADER
    lines = []
    for ours, *others in by_point.values():
        rivals = [row for row in others if row.runs[0]["config"].get("method") != "joint"]
        rivals.sort(key=lambda row: -statistics.mean(row.values("last_top1")))
        exemplar_free = [row for row in rivals if not row.runs[0].get("keeps_exemplars")]
        for rival in {id(row): row for row in exemplar_free[:1] + rivals[:1]}.values():
            ratios = (_ratio(ours.values(key), rival.values(key)) for key in headers)
            lines.append([*(naming.marked(r.title, r.runs[0]) for r in (ours, rival)), *ratios])
    note = (
        "Above 1, the method is more accurate, or slower. The best rival has the highest last "
        "top-1 of the exemplar-free ones; one that keeps exemplars is added if it is higher still. "
        "Joint training is an upper bound, and no rival."
    )
    header = ["Method", "Best rival", *headers.values()]
    return Table("Ratios to the best rival", header, lines, 2, note)


def _ratio(ours: list[float], theirs: list[float]) -> str:
    return f"{statistics.mean(ours) / statistics.mean(theirs):.3f}" if ours and any(theirs) else ""


def comparison_tables(rows: list[Row]) -> dict[str, Table]:
    """Returns, for each benchmark of Table 1 that was run, our rows and then the published ones."""
    measured: dict[str, dict[str, dict[tuple[str, int], str]]] = collections.defaultdict(dict)
    for row in rows:
        if found := published.benchmark_of(row.runs[0]):
            (benchmark, phases), first = found, row.runs[0]
            marks = ["measured", naming.backbone_of(first)]
            marks += [naming.EXEMPLAR_MARK] * bool(first.get("keeps_exemplars"))
            figures = measured[benchmark].setdefault(f"{row.name} ({', '.join(marks)})", {})
            figures |= {
                (key, phases): mean_and_spread(row.values(key)) for key in published.METRICS
            }
    cells = [(metric, phases) for metric in published.METRICS for phases in published.PHASES]
    header = ["Method", *(f"{_HEADERS[metric].split()[0]}, K={phases}" for metric, phases in cells)]
    note = "Top-1 in percent. Cited figures are from Table 1 of arXiv 2403.13522 v1."
    tables = {}
    for benchmark, ours in measured.items():
        every = ours | published.cited_rows(benchmark)
        lines = [[label, *(own.get(cell, "") for cell in cells)] for label, own in every.items()]
        tables[benchmark] = Table(f"{benchmark} beside the paper's Table 1", header, lines, 1, note)
    return tables


def _table(title: str, rows: list[Row], headers: dict[str, str], notes: list[str]) -> Table:
    labels = [label for label in rows[0].columns if any(row.columns[label] for row in rows)]
    metrics = [metric for metric in headers if any(row.values(metric) for row in rows)]
    counts = [
        [len(set(values)) for values in zip(*map(repeat_of, row.runs), strict=True)] for row in rows
    ]
    has_seeds, has_orders = (max(column) > 1 for column in zip(*counts, strict=True))
    repeats = ["Seeds", "Class orders"][: 1 + has_orders]
    lines = [
        [row.columns[label] for label in labels]
        + list(map(str, count[: len(repeats)]))
        + [mean_and_spread(row.values(metric)) for metric in metrics]
        for row, count in zip(rows, counts, strict=True)
    ]
    scored_on = " or ".join(sorted({run["scored_on"] for row in rows for run in row.runs}))
    varied = " and ".join(["seeds"] * has_seeds + ["class orders"] * has_orders)
    spread = f"± is the standard deviation over {varied}." * bool(varied)
    notes = [f"In percent, on {scored_on} images.", spread, *_shared_facts(rows), *notes]
    header = [*labels, *repeats, *map(headers.__getitem__, metrics)]
    return Table(title, header, lines, len(labels), " ".join(filter(None, notes)))


def _shared_facts(rows: list[Row]) -> list[str]:
    found = {word: {fact(row.runs[0]) for row in rows} for word, fact in naming.FACTS.items()}
    return [f"{word}: {min(values)}." for word, values in found.items() if len(values) == 1]
