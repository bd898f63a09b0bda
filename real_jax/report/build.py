"""Gathering workdirs' results into a report."""

from collections.abc import Sequence
from typing import Any

from etils import epath

from real_jax.report import figures, summaries, tables
from real_jax.report.page import Section, page
from real_jax.report.summaries import Groups, Results
from real_jax.support import files
from real_jax.support.errors import UsageError

_TABLE_FORMS = {"md": tables.markdown, "csv": tables.comma_separated, "tex": tables.latex}


def write_report(
    workdirs: Sequence[epath.PathLike], out: epath.PathLike | None = None
) -> epath.Path:
    """Writes the page, its tables and its figures into `out`, or the first workdir's `report/`."""
    paths = list(dict.fromkeys(epath.Path(workdir).expanduser() for workdir in workdirs))
    names = [path.name for path in paths]
    names = names if len(set(names) - {""}) == len(names) else [str(path) for path in paths]
    variants = {name: _variants(path) for name, path in zip(names, paths, strict=True)}
    sections = _overview(variants)
    for number, (name, path) in enumerate(zip(names, paths, strict=True), 1):
        for record in sorted((path / "studies").glob("*.json")):
            study = files.read_json(record)
            if len(paths) > 1:
                study |= {
                    "name": f"{study['name']}-{number}",
                    "title": f"{study['title']} ({name})",
                }
            sections.append(_study_section(study))

    folder = paths[0] / "report" if out is None else epath.Path(out).expanduser()
    for section in sections:
        for suffix, render in _TABLE_FORMS.items():
            files.write_whole(folder / f"{section.name}.{suffix}", render(section.table).encode())
        for name, png in section.figures.items():
            files.write_whole(folder / f"{section.name}-{name}.png", png)
    files.write_whole(folder / "report.html", page(f"REAL: {', '.join(names)}", sections).encode())
    return folder / "report.html"


def _variants(workdir: epath.Path) -> list[Results]:
    """The workdir's latest run, then the others from the oldest on."""
    paths = sorted((workdir / "variants").glob("*/results.json"), key=lambda p: p.stat().mtime)
    if not paths:
        raise UsageError(f"{workdir} holds no finished run. Give the --workdir of one.")
    paths = [workdir / "results.json"] * (workdir / "results.json").exists() + paths
    by_variant: dict[str, Results] = {}
    for results in map(files.read_json, paths):
        by_variant.setdefault(results["variant"], results)
    return list(by_variant.values())


def _overview(variants: dict[str, list[Results]]) -> list[Section]:
    every: Groups = {}
    across_phases: Groups = {}
    for name, runs in variants.items():
        every |= summaries.group_variants(name, runs)
        across_phases |= summaries.group_variants(name, runs, ignored=("phases",))
    pictures = _phase_figures({name: every[name, ""] for name in variants})
    for number, runs in enumerate(variants.values(), 1):
        if any(stage["epochs"] for stage in runs[0]["stages"].values()):
            pictures[f"training-curves-{number}"] = figures.training_curves(runs[0]["stages"])
    comparisons = summaries.comparison_tables(across_phases).items()
    return [
        Section("runs", summaries.runs_table(every), pictures),
        *(Section(f"published-{benchmark}", table) for benchmark, table in comparisons),
    ]


def _study_section(study: dict[str, Any]) -> Section:
    keys = list(study["runs"][0]["point"])
    sweeps = [
        key
        for key in keys
        if key != "phases" and len({str(r["point"][key]) for r in study["runs"]}) > 1
    ]
    lines: dict[str, Any] = {}
    for run in study["runs"]:
        others = [f"{key}={run['point'][key]}" for key in keys if key not in sweeps[-1:]]
        label = ", ".join([run["row"], *others])
        if sweeps:
            value = run["point"][sweeps[-1]]
            place = value if isinstance(value, int | float) else str(value)
            lines.setdefault(label, {}).setdefault(place, []).append(run["results"])
        else:
            lines.setdefault(label, []).append(run["results"])
    pictures = {"sweep": figures.sweep(sweeps[-1], lines)} if sweeps else _phase_figures(lines)
    return Section(study["name"], summaries.study_table(study), pictures)


def _phase_figures(runs: figures.Runs) -> dict[str, bytes]:
    return {
        "accuracy-by-phase": figures.accuracy_by_phase(runs),
        "base-against-new": figures.base_against_new(runs),
        "forgetting": figures.forgetting(runs),
    }
