"""The options that every training command shares, and setting up the devices for them."""

import argparse
from pathlib import Path
from typing import Any

from real_jax.cli import hosts
from real_jax.support.errors import UsageError


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.epilog = "--config.KEY=VALUE overrides a key, as in --config.data.path=DIR."
    parser.add_argument("--config", required=True, help="a file, or a packaged config's name")
    parser.add_argument("--workdir", help="default: runs/NAME; the same command again resumes")
    parser.add_argument(
        "--edited",
        choices=("rerun", "reuse"),
        default="ask",
        help="what to do with a stage whose code was edited since it was trained",
    )
    parser.set_defaults(overrides=[])
    hosts.add_options(parser)


def parse_overrides(arguments: list[str]) -> dict[str, str]:
    """Returns the text of each `--config.KEY=VALUE`.

    ml_collections' own flags would read `--config.data.flip false` as true, and can set neither a
    key to None nor a list to empty.
    """
    overrides, remaining = {}, iter(arguments)
    for argument in remaining:
        key, equals, value = argument.removeprefix("--config.").partition("=")
        given = value if equals else next(remaining, None)
        if not argument.startswith("--config.") or given is None:
            raise UsageError(f"Cannot read {argument}. Override a key as --config.KEY=VALUE.")
        overrides[key] = given
    return overrides


def start(options: argparse.Namespace) -> tuple[Any, str]:
    """Returns the config and the workdir, with the devices set up for them."""
    from real_jax import runtime
    from real_jax.experiment.config import checks, load_config, override, stages
    from real_jax.support import devices

    config = override(load_config(options.config), parse_overrides(options.overrides))
    checks.check_values(config)
    runtime.use_cpu_cores(stages.common_batch_size(config))
    runtime.use_compilation_cache()
    hosts.join(options)
    if not devices.same_on_all_hosts(config.to_json_best_effort(sort_keys=True)):
        raise UsageError("The hosts have different configs. Run the same command on each.")
    return config, options.workdir or f"runs/{Path(options.config).stem}"
