"""Gathering workdirs' results into a report."""

import collections
from collections.abc import Mapping, Sequence

from etils import epath
from matplotlib.figure import Figure

from real_jax.report import figures, naming, records, summaries, tables
from real_jax.report.page import Section, page
from real_jax.report.records import Results, StudyRecord
from real_jax.report.rows import REPEATED_KEYS, Row, overview_rows, study_rows
from real_jax.support import files
from real_jax.support.errors import UsageError

_TABLE_FORMS = {"md": tables.markdown, "csv": tables.comma_separated, "tex": tables.latex}


def write_report(
    workdirs: Sequence[epath.PathLike],
    out: epath.PathLike | None = None,
    renamed: Mapping[str, str] | None = None,
) -> epath.Path:
    """Writes a page on the workdirs, with its tables and figures, and returns the page's path.

    Args:
        workdirs: Each holds at least one finished run.
        out: The folder to write to. By default it is `report/` in the first workdir.
        renamed: New names for methods, workdirs and rows of studies, and for rows of the table of
            all runs by their numbers.
    """
    paths = list(dict.fromkeys(map(files.locate, workdirs)))
    names = [path.name for path in paths]
    names = names if len(set(names) - {""}) == len(names) else [str(path) for path in paths]
    runs = {name: records.read_runs(path) for name, path in zip(names, paths, strict=True)}
    studies = {}
    for number, (name, path) in enumerate(zip(names, paths, strict=True), 1):
        for file in sorted((path / "studies").glob("*.json"), key=lambda p: p.stem):
            study = records.read_study(file)
            remarks = [name] * (len(paths) > 1) + [f"earlier: {file.name}"] * ("." in file.stem)
            study["title"] += f" ({', '.join(remarks)})" * bool(remarks)
            studies[file.stem + f"-{number}" * (len(paths) > 1)] = study
    renamed = renamed or {}
    _check_names(renamed, runs, list(studies.values()))

    sections = _overview(runs, renamed)
    for name, study in studies.items():
        sections += _study_sections(name, study, renamed)
    folder = paths[0] / "report" if out is None else files.locate(out)
    for section in sections:
        for suffix, render in _TABLE_FORMS.items():
            files.write_whole(folder / f"{section.name}.{suffix}", render(section.table).encode())
        for name, forms in section.figures.items():
            for suffix, content in forms.items():
                files.write_whole(folder / f"{section.name}-{name}.{suffix}", content)
    title = f"Results: {', '.join(renamed.get(name, name) for name in names)}"
    files.write_whole(folder / "report.html", page(title, sections).encode())
    return folder / "report.html"


def _check_names(
    renamed: Mapping[str, str], runs: dict[str, list[Results]], studies: list[StudyRecord]
) -> None:
    rows, _ = overview_rows(runs)
    names = [*runs, *(naming.method_of(row.runs[0]) for row in rows)]
    names += [run["row"] for study in studies for run in study["runs"]]
    if unknown := set(renamed) - {*names, *(row.columns["Row"] for row in rows)}:
        raise UsageError(
            f"There is no {min(unknown)!r} to rename. Give a row's number, 1 to {len(rows)}, or "
            f"one of {', '.join(map(repr, dict.fromkeys(names)))}."
        )


def _overview(runs: dict[str, list[Results]], renamed: Mapping[str, str]) -> list[Section]:
    rows, usual_settings = overview_rows(runs, renamed)
    drawn = _phase_figures(rows) | {"accuracy-matrix": figures.accuracy_matrices(rows)}
    for number, (latest, *_) in enumerate(runs.values(), 1):
        if any(stage["epochs"] for stage in latest["stages"].values()):
            drawn[f"training-curves-{number}"] = figures.training_curves(latest["stages"])
    comparisons = summaries.comparison_tables(rows).items()
    return [
        _section("runs", summaries.overview_table(rows, usual_settings), drawn),
        *(Section(f"published-{benchmark}", table) for benchmark, table in comparisons),
    ]


def _study_sections(name: str, study: StudyRecord, renamed: Mapping[str, str]) -> list[Section]:
    rows = study_rows(study, renamed)
    if study["name"] == "table1":
        drawn = {"accuracy-by-phase": figures.beside_cited(rows)}
    elif key := _numeric_key(rows):
        drawn = {"sweep": figures.sweep(key, _lines_along(key, rows))}
    else:
        drawn = _phase_figures(rows)
    (_, table), *others = summaries.study_tables(study, rows).items()
    return [_section(name, table, drawn), *(Section(f"{name}-{end}", t) for end, t in others)]


def _numeric_key(rows: list[Row]) -> str | None:
    """Returns the last swept key whose values are amounts, rather than categories."""
    for key in reversed(rows[0].point):
        values = [row.point[key] for row in rows]
        is_amount = all(type(value) in (int, float) for value in values)
        if is_amount and len(set(values)) > 1 and key not in (*REPEATED_KEYS, "phases"):
            return key
    return None


def _lines_along(key: str, rows: list[Row]) -> dict[str, list[Row]]:
    lines = collections.defaultdict(list)
    for row in rows:
        lines[row.title.replace(f", {key}={row.columns[key]}", "")].append(row)
    return lines


def _phase_figures(rows: list[Row]) -> dict[str, Figure]:
    return {
        "accuracy-by-phase": figures.accuracy_by_phase(rows),
        "forgetting": figures.forgetting(rows),
        "base-against-new": figures.base_against_new(rows),
    }


def _section(name: str, table: tables.Table, drawn: dict[str, Figure]) -> Section:
    return Section(name, table, {key: figures.render(figure) for key, figure in drawn.items()})
