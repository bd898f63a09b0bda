"""The commands that train."""

import argparse
from typing import Any

from real_jax.cli.startup import add_run_options, start


def add_commands(commands: Any) -> None:
    run = commands.add_parser("run", help="train a backbone, then learn classes in phases")
    add_run_options(run)
    run.set_defaults(handler=_run)


def _run(options: argparse.Namespace) -> None:
    config, workdir = start(options)
    from real_jax import devices
    from real_jax.experiment.results import closing_table
    from real_jax.experiment.run import run

    results = run(config, workdir, edited=options.edited)
    if devices.is_leader():
        print(closing_table(results))
        print(f"results: {workdir.rstrip('/')}/results.json")
