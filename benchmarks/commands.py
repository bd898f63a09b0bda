"""Times whole commands: python -m benchmarks.commands [--config=NAME] [--config.KEY=VALUE ...]

The arguments are those of `real-jax run`. Pass the --workdir of a finished run to skip training.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import print_table

# The command, which prints the time at two of its moments.
_OBSERVED = """
import sys, time
from real_jax import cli
from real_jax.experiment import run
from real_jax.training import loop

def mark(name):
    print("mark", name, time.time(), flush=True)

def train(*args, on_step, _train=loop.train, **kwargs):
    return _train(*args, on_step=lambda: (mark("step"), on_step()), **kwargs)

def run_phases(*args, _run=run.run_phases):
    mark("phases")
    scores = _run(*args)
    mark("scored")
    return scores

loop.train, run.run_phases = train, run_phases
sys.exit(cli.main(sys.argv[1:]))
"""


def timed(*arguments, until=None):
    """The seconds from the start to each first mark, and to the "end"."""
    start, marks = time.time(), {}
    command = [sys.executable, "-c", _OBSERVED, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.startswith("mark"):
                _, name, moment = line.split()
                marks.setdefault(name, float(moment) - start)
                if name == until:
                    process.send_signal(signal.SIGKILL)
                    return marks
    if process.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed.")
    return {**marks, "end": time.time() - start}


def main(arguments=None):
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--config=digits"]
    with tempfile.TemporaryDirectory() as scratch:
        given = [a.partition("=")[2] for a in arguments if a.startswith("--workdir=")]
        workdir = Path(given[0] if given else f"{scratch}/finished")
        run = ["run", *arguments, f"--workdir={workdir}"]
        fresh = [*run, f"--workdir={scratch}/fresh"]
        first, second = (timed(*fresh, until="step")["step"] for _ in range(2))
        whole = timed(*run)["end"]
        results = json.loads((workdir / "results.json").read_text("utf-8"))
        rerun = timed(*run, f"--config.phases={max(1, results['config']['phases'] // 2)}")
        again = timed(*run)["end"]
        report = timed("report", str(workdir), f"--out={scratch}/report")["end"]
    rows = [
        ("to the first step, first launch", first),
        ("to the first step, second launch", second),
        *[("the whole run", whole)] * (not given),
        ("the finished run again", again),
        ("with half the phases", rerun["end"]),
        ("of which outside the analytic stage", rerun["end"] - rerun["scored"] + rerun["phases"]),
        ("the report", report),
    ]
    print_table(["Command", "Seconds"], rows)


if __name__ == "__main__":
    main()
