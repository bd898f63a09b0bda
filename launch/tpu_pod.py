"""Runs an experiment on a Cloud TPU pod, and makes the pod again after each preemption.

    python launch/tpu_pod.py NAME --zone=ZONE --type=v4-32 --runtime=tpu-ubuntu2204-base -- \\
        --config=configs/imagenet1k.py --config.data.path=gs://B/tfds --workdir=gs://B/run

What follows `--` goes to launch/main.py on each host, in a copy of this checkout's code.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CODE = ("setup.cfg", "pyproject.toml", "README.md", "real_jax", "configs", "launch")
REFUSED = 2  # Trying again would fail in the same way.
LOST = ("PREEMPTED", "TERMINATED")
KEY = Path.home() / ".ssh" / "google_compute_engine"
MOST_FAILED_SET_UPS = 3  # In a row. A pod is billed while it waits.
# Without these, ssh waits for hours on a host that was preempted.
KEEP_ALIVE = ("-oServerAliveInterval=30", "-oServerAliveCountMax=4")
STOCK_OUT = re.compile("no more capacity|insufficient capacity|resource_pool_exhausted", re.I)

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


def gcloud(options: argparse.Namespace, action: str, *words: str) -> tuple[int, str]:
    """Runs and shows a command. Returns its exit status and its standard error."""
    command = command_for(options, action, *words)
    print(shlex.join(command), flush=True)
    if options.dry_run:
        return 0, ""
    lines = []
    with subprocess.Popen(command, stderr=subprocess.PIPE, errors="replace") as process:
        for line in process.stderr:
            print(line, end="", file=sys.stderr, flush=True)
            lines.append(line)
    return process.returncode, "".join(lines)


def output_of(*command: str) -> str:
    """Returns what a command prints, or nothing if it fails."""
    ran = subprocess.run(command, capture_output=True, text=True)
    return "" if ran.returncode else ran.stdout.strip()


def agent_lacks_key() -> bool:
    """Whether gcloud would refuse to copy to a pod: ssh-agent holds keys, but not gcloud's."""
    if not (held := output_of("ssh-add", "-l")):
        return False
    description = output_of("ssh-keygen", "-lf", str(KEY)).split()  # Bits, fingerprint, comment.
    return not description or description[1] not in held


def create_if_lost(options: argparse.Namespace) -> bool:
    """Returns whether there is a pod. It waits out a zone that has none to give."""
    describe = command_for(options, "describe", options.name, "--format=value(state)")
    kind = f"--accelerator-type={options.type}", f"--version={options.runtime}"
    while (state := "" if options.dry_run else output_of(*describe)) in ("", *LOST):
        if state and gcloud(options, "delete", options.name, "--quiet")[0]:
            return False
        status, errors = gcloud(options, "create", options.name, *kind, *["--spot"] * options.spot)
        if not (status and STOCK_OUT.search(errors)):
            return not status
        print(f"The zone has no capacity. Asking again in {options.wait:g} s.", file=sys.stderr)
        time.sleep(options.wait)
    return True


def install(options: argparse.Namespace, archive: Path) -> bool:
    flags = (f"--scp-flag={flag}" for flag in KEEP_ALIVE)
    status, _ = gcloud(options, "scp", str(archive), f"{options.name}:", "--worker=all", *flags)
    return not (status or on_each_host(options, f"{STOP_EARLIER_RUN}; {INSTALL}"))


def on_each_host(options: argparse.Namespace, script: str) -> int:
    flags = (f"--ssh-flag={flag}" for flag in KEEP_ALIVE)
    words = options.name, "--worker=all", f"--command={script}", *flags
    status, errors = gcloud(options, "ssh", *words)
    # gcloud returns the status of the lowest worker that failed, which may only have lost another.
    return REFUSED if status and f"failed with exit status {REFUSED}." in errors else status


def run_until_done(options: argparse.Namespace, archive: Path) -> int:
    status, failed_set_ups = 1, 0
    for attempt in range(options.restarts + 1):
        if not options.dry_run and agent_lacks_key():
            make = "" if KEY.exists() else f"ssh-keygen -f {shlex.quote(str(KEY))} && "
            remedy = f"{make}ssh-add {shlex.quote(str(KEY))}"
            print(f"error: ssh-agent lacks gcloud's key. Run: {remedy}", file=sys.stderr)
            return REFUSED
        time.sleep(options.wait if attempt else 0)
        if create_if_lost(options) and install(options, archive):
            failed_set_ups = 0
            status = on_each_host(options, f"{START} {shlex.join(options.arguments)}")
            if status in (0, REFUSED):
                return status
        elif (failed_set_ups := failed_set_ups + 1) == MOST_FAILED_SET_UPS:
            print(f"Gave up: setting up failed {failed_set_ups} times in a row.", file=sys.stderr)
            return status
    print(f"Gave up after {options.restarts} restarts.", file=sys.stderr)
    return status


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "real_jax.tar.gz"  # Made once, so later edits stay here.
        with tarfile.open(archive, "w:gz") as tar:
            for name in CODE:
                tar.add(ROOT / name, name, filter=lambda m: None if "__pycache__" in m.name else m)
        try:
            return run_until_done(options, archive)
        finally:
            delete = shlex.join(command_for(options, "delete", options.name))
            print(f"A pod costs money until it is deleted: {delete}", file=sys.stderr)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FileNotFoundError as error:
        sys.exit(f"error: {error.filename} was not found.")
