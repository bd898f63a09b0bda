"""Kills a small run at random moments, resumes it, and compares it with an undisturbed one.

    python -m benchmarks.kills [--kills 20]

Every other kill comes just before a random file operation of the run, most of which belong to
checkpoints. The rest come a random time after one.
"""

import argparse
import functools
import hashlib
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

SMALL_RUN = [
    "--config=digits",
    "--config.backbone.widths=8",
    "--config.backbone.blocks=1",
    "--config.simsiam.width=16",
    "--config.analytic.width=32",
    "--config.phases=2",
    *(f"--config.{stage}.epochs=1" for stage in ("supervised", "simsiam", "red")),
]
_SLOW_IMPORTS = [
    "real_jax.experiment.run",
    "grain",
    "matplotlib.figure",
    "orbax.checkpoint",
    "sklearn.datasets",
    "tensorboardX",
    "tensorflow_datasets",
]
_FILE_OPERATIONS = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "shutil.rmtree"}
_LONGEST_DELAY = 0.3


class Trial(NamedTuple):
    killed_at: str
    was_killed: bool
    was_writing_checkpoint: bool
    is_identical: bool


def launch(
    arguments: Sequence[str], log: Path, devices: int = 1, before: Callable[[], None] | None = None
) -> BaseProcess:
    """Starts `real-jax run` in a process that is forked with its imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_SLOW_IMPORTS)
    process = context.Process(target=_run, args=(arguments, log, devices, before), daemon=True)
    process.start()
    return process


def finish(process: BaseProcess) -> int | None:
    """Its exit status. One that hangs is killed, and has none."""
    process.join(timeout=1200)
    status = process.exitcode
    process.kill()
    return status


def _run(
    arguments: Sequence[str], log: Path, devices: int, before: Callable[[], None] | None
) -> None:
    import jax

    from real_jax import cli

    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling takes most of the time.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if before:
        before()
    status = cli.main(["run", *arguments])
    jax.distributed.shutdown()  # A forked process runs no exit handlers.
    sys.exit(status)


def _watch_files(workdir: Path, fatal: int | None, delay: float) -> None:
    """Logs the run's file operations, and kills it `delay` seconds after number `fatal` starts."""
    numbers = itertools.count()
    kill = functools.partial(os.kill, os.getpid(), signal.SIGKILL)

    def on_event(event: str, arguments: tuple) -> None:
        if event in _FILE_OPERATIONS and str(arguments[0]).startswith(str(workdir)):
            os.write(2, f"file: {event} {os.path.relpath(arguments[0], workdir)}\n".encode())
            if next(numbers) == fatal:
                threading.Timer(delay, kill).start() if delay else kill()

    sys.addaudithook(on_event)


def outcome(workdir: Path) -> dict[str, object]:
    """The results, and a digest of each stage's weights, the features and the predictions."""
    digests = {
        str(path.relative_to(workdir)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in workdir.rglob("*.safetensors")
        if path.name != "checkpoint.safetensors"
    }
    return {"results": json.loads((workdir / "results.json").read_text()), **digests}


def trials(scratch: Path, kills: int, seed: int, aim_first: bool = False) -> Iterator[Trial]:
    """With `aim_first`, the first kill is sure to fall within a checkpoint write."""

    def run(name: str, fatal: int | None = None, delay: float = 0) -> tuple[int | None, list[str]]:
        workdir, log = scratch / name, scratch / f"{name}.log"
        arguments = [*SMALL_RUN, "--config.checkpoint_seconds=0", f"--workdir={workdir}"]
        watch = functools.partial(_watch_files, workdir, fatal, delay)
        status = finish(launch(arguments, log, before=watch))
        if fatal is None and status != 0:
            raise RuntimeError(f"A run failed:\n{log.read_text()}")
        return status, [line for line in log.read_text().splitlines() if line.startswith("file:")]

    _, operations = run("undisturbed")
    expected, rng = outcome(scratch / "undisturbed"), random.Random(seed)
    for number in range(kills):
        name, delay = f"kill{number}", rng.uniform(0, _LONGEST_DELAY) * (number % 2)
        # One kill in each equal part of the run, so that no stage is missed by chance.
        fatal = int((number + rng.random()) / kills * len(operations))
        while aim_first and number == 0 and "-tmp/_METADATA" not in operations[fatal]:
            fatal += 1
        status, done = run(name, fatal, delay)
        unfinished = any((scratch / name).rglob("*.orbax-checkpoint-tmp*"))
        run(name)
        is_identical = outcome(scratch / name) == expected
        yield Trial(done[-1], status == -signal.SIGKILL, unfinished, is_identical)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options, done = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for trial in trials(Path(scratch).resolve(), options.kills, options.seed):
            print(trial, flush=True)
            done.append(trial)
    killed = [trial for trial in done if trial.was_killed]
    print(
        f"{len(killed)} kills, {sum(t.was_writing_checkpoint for t in killed)} within a checkpoint "
        f"write: {sum(t.is_identical for t in killed)} identical results"
    )
    return int(not all(trial.is_identical for trial in done))


if __name__ == "__main__":
    sys.exit(main())
