"""The options that every training command shares, and setting up the devices for them."""

import argparse
import math
import os
import sys
import threading
from pathlib import Path
from typing import Any

from real_jax.support.errors import UsageError

_SECONDS_FOR_OTHER_HOSTS = 5


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.epilog = "--config.KEY=VALUE overrides a key, as in --config.data.path=DIR."
    parser.add_argument("--config", required=True, help="a file, or a packaged config's name")
    parser.add_argument("--workdir", help="default: runs/NAME; the same command again resumes")
    parser.add_argument(
        "--edited",
        choices=("rerun", "reuse"),
        default="ask",
        help="what to do with a stage whose loss or model was edited since it was trained",
    )
    parser.set_defaults(overrides=[])
    hosts = parser.add_argument_group("several hosts", "Run the same command on each.")
    how = hosts.add_mutually_exclusive_group()
    how.add_argument("--cluster", action="store_true", help="detect a TPU pod, Slurm or Open MPI")
    how.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    hosts.add_argument("--hosts", type=int, metavar="N", help="with --coordinator: how many")
    hosts.add_argument("--host", type=int, metavar="I", help="with --coordinator: this one, from 0")


def parse_overrides(arguments: list[str]) -> dict[str, str]:
    overrides, remaining = {}, iter(arguments)
    for argument in remaining:
        key, equals, value = argument.removeprefix("--config.").partition("=")
        given = value if equals else next(remaining, None)
        if not argument.startswith("--config.") or given is None:
            raise UsageError(f"Cannot read {argument}. Override a key as --config.KEY=VALUE.")
        overrides[key] = given
    return overrides


def start(options: argparse.Namespace) -> tuple[Any, str]:
    """The config and the workdir, with the devices set up for them."""
    from real_jax import runtime
    from real_jax.experiment.config import checks, load_config, override
    from real_jax.support import devices

    config = override(load_config(options.config), parse_overrides(options.overrides))
    checks.check_values(config)
    runtime.use_cpu_cores(math.gcd(*(config[stage].batch_size for stage in checks.STAGES)))
    runtime.use_compilation_cache()
    runtime.keep_freed_memory()
    _join_hosts(options)
    if not devices.same_on_all_hosts(config.to_json_best_effort(sort_keys=True)):
        raise UsageError("The hosts have different configs. Run the same command on each.")
    return config, options.workdir or f"runs/{Path(options.config).stem}"


def _join_hosts(options: argparse.Namespace) -> None:
    import jax

    placing = options.coordinator, options.hosts, options.host
    if not options.cluster and placing == (None, None, None):
        return
    arguments = {}
    if not options.cluster:
        if None in placing or not 0 <= options.host < options.hosts or ":" not in placing[0]:
            raise UsageError("Give --coordinator=ADDRESS:PORT, --hosts=N and --host, 0 to N - 1.")
        arguments = {
            "coordinator_bind_address": options.coordinator,  # Not every address of the machine.
            "cluster_detection_method": "deactivate",
        }
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(*placing, **arguments)
    except ValueError as error:
        raise UsageError(
            f"--cluster found none ({error}). Give --coordinator, --hosts and --host instead."
        ) from None
    print_traceback = sys.excepthook

    def on_crash(*exception: Any) -> None:
        print_traceback(*exception)
        leave(1)

    sys.excepthook = on_crash


def leave(status: int) -> int:
    """Returns the status of a failure, and sees that this host exits with it soon.

    At exit JAX waits minutes for the other hosts, while they wait for this one in a collective.
    """
    if "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        timer = threading.Timer(_SECONDS_FOR_OTHER_HOSTS, os._exit, [status])
        timer.daemon = True
        timer.start()
    return status
