"""Every measurement on a GPU, the most valuable first: python -m benchmarks.gpu [PIECE ...]

Each call ends within nine minutes. Repeat it for as long as its exit status is 75. Each piece's
output is kept in --out; delete PIECE.status there to run it again. Options of `real-jax run`, such
as --config.data.path=DIR, are passed to the CIFAR-100 run.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
UNFINISHED = 75
SECONDS_TO_SAVE = 40


class Piece(NamedTuple):
    """The arguments of `python -m`, and whether the command saves its work on SIGTERM."""

    arguments: list[str]
    resumes: bool = False


def pieces(out: Path, run_options: list[str]) -> dict[str, Piece]:
    tests = {
        f"tests-{folder}": Piece(["pytest", "-q", "-m", "not slow", f"tests/{folder}"])
        for folder in ("training", "features", "analytic", "incremental", "experiment")
    }
    table1 = ["real_jax", "paper", "table1", "--config=cifar100", "--config.phases=10", "--seeds=1"]
    table1 += ["--only=REAL", "--only=ACIL", f"--workdir={out / 'cifar100'}", *run_options]
    ratios = {
        f"pytorch-{config}-{work}": Piece(["benchmarks.stages", config, "--works", work])
        for config in ("cifar100", "imagenet1k", "cifar100_resnet32")
        for work in ("supervised", "simsiam", "red", "features")
    }
    kernel = Piece(["benchmarks.analytic"])
    return {**tests, "table1": Piece(table1, resumes=True), **ratios, "kernel": kernel}


def run(piece: Piece, log: Path, seconds: float) -> int | None:
    """Returns the piece's exit status, or None if it had to be stopped."""
    environment = {"REAL_JAX_TEST_PLATFORMS": "", **os.environ}  # Empty lets JAX choose.
    command = [sys.executable, "-m", *piece.arguments]
    with log.open("a" if piece.resumes else "w") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=file, cwd=ROOT, env=environment, start_new_session=True
        )
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_SAVE)
            return None
        finally:  # Its children would go on holding the GPU.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def measure(wanted: dict[str, Piece], out: Path, seconds: float) -> int:
    """Runs the pieces that have no status yet, until the time is up. Returns an exit status."""
    out.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + seconds
    waiting = [name for name in wanted if not (out / f"{name}.status").exists()]
    for name in waiting:
        print(f"## {name}", flush=True)
        log = out / f"{name}.log"
        status = run(wanted[name], log, deadline - time.monotonic())
        print(*log.read_text(errors="replace").splitlines()[-40:], "", sep="\n", flush=True)
        # One that cannot resume, and had a whole call to itself, would never finish.
        if status is not None or (name == waiting[0] and not wanted[name].resumes):
            outcome = {0: "done", None: "too long"}.get(status, f"failed with status {status}")
            (out / f"{name}.status").write_text(outcome)
        if status is None:
            break
    paths = {name: out / f"{name}.status" for name in wanted}
    outcomes = {name: p.read_text() if p.exists() else "to do" for name, p in paths.items()}
    print(*(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return UNFINISHED if "to do" in outcomes.values() else int(set(outcomes.values()) != {"done"})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", metavar="PIECE", help="how its name starts")
    parser.add_argument("--out", type=Path, default=ROOT / "runs" / "gpu")
    parser.add_argument("--seconds", type=float, default=490, help="of work in each call")
    options, run_options = parser.parse_known_args()
    every = pieces(options.out.resolve(), run_options)
    wanted = {name: every[name] for name in every if name.startswith(tuple(options.names) or "")}
    if not wanted:
        parser.error(f"choose among {', '.join(every)}")
    return measure(wanted, options.out, options.seconds)


if __name__ == "__main__":
    sys.exit(main())
