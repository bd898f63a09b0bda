"""The commands that train, and the report on their results."""

import argparse
import re
from collections.abc import Collection
from typing import Any

from real_jax.cli import startup
from real_jax.experiment.studies.catalogue import STUDIES, Study, Variant
from real_jax.support.errors import UsageError
from real_jax.support.text import printable


def add_commands(commands: Any) -> None:
    run = commands.add_parser("run", help="train a backbone, then learn classes in phases")
    startup.add_run_options(run)
    run.add_argument(
        "--save-model",
        default="",
        metavar="MODEL",
        help="a new folder for the classifier, which `learn` and `predict` then take",
    )
    run.add_argument(
        "--save-features",
        default="",
        metavar="FILE.npz",
        help="a file for every image's features, with its label, split and path",
    )
    run.add_argument(
        "--check",
        action="store_true",
        help="only try each stage for a few steps, and print the time and memory to expect",
    )
    run.set_defaults(handler=_run)

    paper = commands.add_parser("paper", help="run one of the paper's experiments on a config")
    paper.add_argument("study", choices=STUDIES)
    _add_study_options(paper)
    paper.set_defaults(handler=_paper)

    sweep = commands.add_parser("sweep", help="run a study of your own, under its own name")
    sweep.add_argument("name", metavar="NAME", help="for its table and its files")
    _add_study_options(sweep)
    sweep.add_argument(
        "--row",
        action="append",
        nargs="+",
        default=[],
        metavar=("NAME", "KEY=VALUE"),
        help="a row of the table, and the keys that it changes; may be repeated",
    )
    sweep.set_defaults(handler=_sweep)

    report = commands.add_parser("report", help="write a page, tables and figures on workdirs")
    report.add_argument("workdirs", nargs="+", metavar="WORKDIR")
    report.add_argument("--out", help="a folder; default: report/ in the first workdir")
    report.add_argument(
        "--rename",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="OLD is a method, a workdir, a study's row, or a row's number; may be repeated",
    )
    report.set_defaults(handler=_report)


def _add_study_options(parser: argparse.ArgumentParser) -> None:
    startup.add_run_options(parser)
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="the values of a key to run, with lists as [1,2],[3,4]; may be repeated",
    )
    parser.add_argument("--seeds", type=int, help="how many; default: 3 for table1, otherwise 1")
    parser.add_argument("--orders", type=int, default=1, help="class orders a seed; default: 1")
    parser.add_argument(
        "--only", action="append", default=[], metavar="ROW", help="run this row; may be repeated"
    )


def _run(options: argparse.Namespace) -> None:
    config, workdir = startup.start(options)
    from real_jax.experiment.rehearsal import rehearse
    from real_jax.experiment.run import run
    from real_jax.report import summaries, tables
    from real_jax.support import devices

    if options.check:
        text = tables.plain(rehearse(config, workdir))
    else:
        saving = {"save_model": options.save_model, "save_features": options.save_features}
        results = run(config, workdir, edited=options.edited, **saving)
        text = tables.plain(summaries.phases_table(results))
        text += f"\nresults: {printable(workdir.rstrip('/'))}/results.json"
    if devices.is_leader():
        print(text)


def _paper(options: argparse.Namespace) -> None:
    _run_study(STUDIES[options.study], options, pinned=startup.parse_overrides(options.overrides))


def _sweep(options: argparse.Namespace) -> None:
    name = options.name
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise UsageError(f"Cannot name a study {name!r}. Use up to 100 letters, digits, - and _.")
    if name.lower().split("-")[0] in (*STUDIES, "runs", "published"):  # They name a report's files.
        raise UsageError(f"The name {name.split('-')[0]} is taken. Start the study's with another.")
    variants = [
        Variant(dict(_pair("--row", setting, "red.epochs=10") for setting in settings), row)
        for row, *settings in options.row
    ]
    names = [variant.name.lower() for variant in variants]
    if len(set(names)) < len(names) or any("=" in row or not row for row in names):
        raise UsageError("Give each row its own name first, as in --row Short red.epochs=10.")
    _run_study(Study(name, name, variants or [Variant({})]), options)


def _run_study(study: Study, options: argparse.Namespace, pinned: Collection[str] = ()) -> None:
    swept: dict[str, list[str]] = {}
    for sweep in options.sweep:
        key, values = _pair("--sweep", sweep, "red.epochs=10,20")
        swept.setdefault(key, []).extend(re.split(r",(?![^[(]*[\])])", values))  # Not in brackets.
    config, workdir = startup.start(options)
    from real_jax.experiment.studies.sweep import run_study
    from real_jax.report import rows, summaries, tables
    from real_jax.support import devices

    choices = {key: getattr(options, key) for key in ("seeds", "orders", "only", "edited")}
    record = run_study(study, config, workdir, swept=swept, pinned=pinned, **choices)
    if devices.is_leader():
        found = summaries.study_tables(record, rows.study_rows(record))
        print(*map(tables.plain, found.values()), sep="\n\n")


def _report(options: argparse.Namespace) -> None:
    renamed = dict(_pair("--rename", pair, "REAL=Ours") for pair in options.rename)
    from real_jax.report.build import write_report

    print(printable(write_report(options.workdirs, options.out, renamed)))


def _pair(option: str, text: str, example: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not (key and value):
        raise UsageError(f"Cannot read {text} after {option}. Write it like {example}.")
    return key, value
