"""Submits an experiment to Slurm, as a job that requeues itself until it has finished.

    python launch/slurm.py --nodes=4 --ntasks-per-node=8 --gres=gpu:8 --cpus-per-task=12 -- \\
        --config=configs/imagenet1k.py --config.data.path=/shared/tfds --workdir=/shared/run

Other options before `--` go to sbatch, and what follows goes to launch/main.py. The tasks of a node
divide its GPUs between them.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

# --signal reaches the tasks alone, before the time limit. scancel and preemption reach this shell
# too, and then it is for Slurm to say whether the job returns.
# NCCL needs each task to see the other GPUs of its node, which --gpus-per-task would hide.
# Once a task is refused, srun kills the others and returns their signal, so its messages are read.
SCRIPT = """\
#!/bin/bash
#SBATCH --job-name=real_jax
#SBATCH --requeue
#SBATCH --signal=TERM@300
#SBATCH --open-mode=append
ended_by_slurm=0
trap 'ended_by_slurm=1' TERM
export SRUN_CPUS_PER_TASK="${{SLURM_CPUS_PER_TASK:-1}}"
errors=$(mktemp)
trap 'rm -f "$errors"' EXIT
exec 3>&1
srun --kill-on-bad-exit=1 --gpu-bind=none {command} 2>&1 >&3 | (trap '' TERM; tee "$errors" >&2)
status=${{PIPESTATUS[0]}}
if grep -aq 'srun: error: .*: Exited with exit code 2$' "$errors"; then
    status=2
fi
if (( status != 0 && status != 2 && !ended_by_slurm && SLURM_RESTART_COUNT < {restarts} )); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
"""


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--restarts", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--dry-run", action="store_true", help="only print the job")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options, sbatch_options = parser.parse_known_args(words[:split])
    if not (arguments := words[split + 1 :]):
        parser.error("give the run's options after --, as in: -- --config=configs/imagenet1k.py")
    run = [sys.executable, str(Path(__file__).resolve().with_name("main.py")), "--cluster"]
    script = SCRIPT.format(command=shlex.join(run + arguments), restarts=options.restarts)
    submit = ["sbatch", *sbatch_options]
    if options.dry_run:
        print(f"{shlex.join(submit)}, with this on its standard input:\n{script}", end="")
        return 0
    try:
        return subprocess.run(submit, input=script, text=True).returncode
    except FileNotFoundError:
        parser.error("sbatch was not found. Run this on the cluster's login node.")


if __name__ == "__main__":
    sys.exit(main())
