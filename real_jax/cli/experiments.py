"""The commands that train, and the report on their results."""

import argparse
from typing import Any

from real_jax.cli import startup
from real_jax.experiment.studies.catalogue import STUDIES
from real_jax.support.errors import UsageError


def add_commands(commands: Any) -> None:
    run = commands.add_parser("run", help="train a backbone, then learn classes in phases")
    startup.add_run_options(run)
    run.add_argument(
        "--save-model",
        default="",
        metavar="MODEL",
        help="a new folder for the classifier, which `learn` and `predict` then take",
    )
    run.set_defaults(handler=_run)

    paper = commands.add_parser("paper", help="run one of the paper's experiments on a config")
    paper.add_argument("study", choices=STUDIES)
    startup.add_run_options(paper)
    paper.add_argument("--seeds", type=int, help="how many; default: 3 for table1, otherwise 1")
    paper.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="the values of a key to run, in place of the experiment's own; may be repeated",
    )
    paper.set_defaults(handler=_paper)

    report = commands.add_parser("report", help="write a page, tables and figures on workdirs")
    report.add_argument("workdirs", nargs="+", metavar="WORKDIR")
    report.add_argument("--out", help="a folder; default: report/ in the first workdir")
    report.set_defaults(handler=_report)


def _run(options: argparse.Namespace) -> None:
    config, workdir = startup.start(options)
    from real_jax.experiment.run import run
    from real_jax.report import summaries, tables
    from real_jax.support import devices

    results = run(config, workdir, edited=options.edited, save_model=options.save_model)
    if devices.is_leader():
        print(tables.plain(summaries.phases_table(results)))
        print(f"results: {workdir.rstrip('/')}/results.json")


def _paper(options: argparse.Namespace) -> None:
    config, workdir = startup.start(options)
    from real_jax.experiment.studies.sweep import run_study
    from real_jax.report import summaries, tables
    from real_jax.support import devices

    grid = _grid(options)
    study = run_study(
        options.study, config, workdir, grid=grid, seeds=options.seeds, edited=options.edited
    )
    if devices.is_leader():
        print(tables.plain(summaries.study_table(study)))
        if options.study == "table1":
            runs: summaries.Groups = {("REAL",): [run["results"] for run in study["runs"]]}
            for table in summaries.comparison_tables(runs).values():
                print(f"\n{tables.plain(table)}")


def _grid(options: argparse.Namespace) -> dict[str, tuple[str, ...]]:
    """An override of a key that the study sets counts as a sweep over that one value."""
    study, overrides = STUDIES[options.study], startup.parse_overrides(options.overrides)
    grid: dict[str, tuple[str, ...]] = {
        key: (value,) for key, value in overrides.items() if key in study.grid | study.fixed
    }
    for sweep in options.sweep:
        key, _, values = sweep.partition("=")
        if not values:
            raise UsageError(f"Cannot read --sweep {sweep}. Write it as --sweep red.epochs=10,20.")
        grid[key] = tuple(dict.fromkeys(values.split(",")))
    return grid


def _report(options: argparse.Namespace) -> None:
    from real_jax.report.build import write_report

    print(write_report(options.workdirs, options.out))
