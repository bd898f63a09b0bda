"""Runs an experiment on a Cloud TPU pod, and makes the pod again after each preemption.

    python launch/tpu_pod.py NAME --zone=ZONE --type=v4-32 --runtime=tpu-ubuntu2204-base -- \\
        --config=configs/imagenet1k.py --config.data.path=gs://B/tfds --workdir=gs://B/run

What follows `--` goes to launch/main.py on each host, in a copy of this checkout's code.
"""

import argparse
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CODE = ("setup.cfg", "pyproject.toml", "README.md", "real_jax", "configs", "launch")
FINAL = (0, 2)  # Finished, or refused with a message; trying again would change neither.
LOST = ("PREEMPTED", "TERMINATED")

# After a dropped connection, the last attempt may still hold the chips.
STOP_EARLIER_RUN = "pkill -F real_jax.pid -f launch/main.py 2>/dev/null; flock real_jax.lock true"
INSTALL = (
    "rm -rf real_jax_code && mkdir real_jax_code && tar -xzf real_jax.tar.gz -C real_jax_code"
    " && python3 -m pip install --user uv"
    " && python3 -m uv venv --allow-existing --python 3.12 real_jax_venv"
    " && python3 -m uv pip install --python real_jax_venv -e './real_jax_code[tpu,gcs]'"
)
START = (
    "echo $$ > real_jax.pid && cd real_jax_code && exec flock --no-fork ../real_jax.lock"
    " ../real_jax_venv/bin/python launch/main.py --cluster"
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", help="the pod; it is created if it does not exist")
    parser.add_argument("--zone", required=True)
    parser.add_argument("--type", required=True, help="gcloud's --accelerator-type")
    parser.add_argument("--runtime", required=True, help="gcloud's --version")
    parser.add_argument("--spot", action="store_true", help="create it as Spot VMs")
    parser.add_argument("--restarts", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--wait", type=float, default=120, help="seconds between attempts")
    parser.add_argument("--dry-run", action="store_true", help="only print the commands")
    own, rest = sys.argv[1:], []
    if "--" in own:
        own, rest = own[: own.index("--")], own[own.index("--") + 1 :]
    options = parser.parse_args(own, argparse.Namespace(arguments=rest))

    run = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    run.add_argument("--workdir", default="")
    if not run.parse_known_args(rest)[0].workdir.startswith(("gs://", "/")):
        parser.error("give --workdir=gs://BUCKET/PATH after --; a pod's own disks are lost with it")
    return options


def command_for(options: argparse.Namespace, action: str, *words: str) -> list[str]:
    return ["gcloud", "compute", "tpus", "tpu-vm", action, *words, f"--zone={options.zone}"]


def gcloud(options: argparse.Namespace, action: str, *words: str) -> int:
    command = command_for(options, action, *words)
    print(shlex.join(command), flush=True)
    return 0 if options.dry_run else subprocess.call(command)


def state_of_pod(options: argparse.Namespace) -> str:
    """Empty if there is none."""
    if options.dry_run:
        return ""
    command = command_for(options, "describe", options.name, "--format=value(state)")
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def set_up(options: argparse.Namespace, archive: Path) -> bool:
    state = state_of_pod(options)
    if state in LOST and gcloud(options, "delete", options.name, "--quiet"):
        return False
    if state in ("", *LOST):
        kind = f"--accelerator-type={options.type}", f"--version={options.runtime}"
        if gcloud(options, "create", options.name, *kind, *["--spot"] * options.spot):
            return False
    return not (
        gcloud(options, "scp", str(archive), f"{options.name}:", "--worker=all")
        or on_each_host(options, f"{STOP_EARLIER_RUN}; {INSTALL}")
    )


def on_each_host(options: argparse.Namespace, script: str) -> int:
    return gcloud(options, "ssh", options.name, "--worker=all", f"--command={script}")


def main() -> int:
    options, status = parse_options(), 1
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "real_jax.tar.gz"  # Made once, so later edits stay here.
        with tarfile.open(archive, "w:gz") as tar:
            for name in CODE:
                tar.add(ROOT / name, name, filter=lambda m: None if "__pycache__" in m.name else m)
        for attempt in range(options.restarts + 1):
            time.sleep(options.wait if attempt else 0)
            if set_up(options, archive):
                status = on_each_host(options, f"{START} {shlex.join(options.arguments)}")
                if status in FINAL:
                    break
        else:
            print(f"Gave up after {options.restarts} restarts.", file=sys.stderr)
    delete = shlex.join(command_for(options, "delete", options.name))
    print(f"A pod costs money until it is deleted: {delete}", file=sys.stderr)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FileNotFoundError as error:
        sys.exit(f"error: {error.filename} was not found.")
