"""The launch scripts, against mock `gcloud` and Slurm commands that run their scripts here."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"
ARGUMENTS = [
    "--config=imagenet1k",
    "--config.data.path=it's $HOME; `id` {x}\n\"",
    "--workdir=gs://b/r",
]
POD = ["pod", "--zone=z", "--type=v4-32", "--runtime=r", "--spot", "--wait=0"]

# It logs its call, and takes the next of the `replies` under its name: an exit status, a line of
# output, or a status with a line of errors.
MOCK = """\
import json, os, pathlib, signal, subprocess, sys
home, name, words = pathlib.Path.home(), pathlib.Path(sys.argv[0]).name, sys.argv[1:]
name = words[3] if name == "gcloud" else name
with open(home / "calls", "a") as calls:
    print(json.dumps([name, *words]), file=calls)
replies = json.loads((home / "replies").read_text())
reply = replies[name].pop(0) if replies.get(name) else 0
(home / "replies").write_text(json.dumps(replies))
if name == "ssh" and "--cluster" in words[6] and not reply:
    reply = subprocess.call(["bash", "-c", words[6].removeprefix("--command=")], cwd=home)
if name == "sbatch":
    reply = subprocess.call(["bash", "-c", sys.stdin.read()])
if reply == "cancelled":
    os.kill(os.getppid(), signal.SIGTERM)
    reply = 75
if isinstance(reply, list):
    reply, errors = reply
    print(errors, file=sys.stderr)
if isinstance(reply, str):
    print(reply)
    reply = 0
sys.exit(reply)
"""


@pytest.fixture
def launch(tmp_path):
    tools = tmp_path / "real_jax_venv" / "bin"
    tools.mkdir(parents=True)
    (tmp_path / "real_jax_code").mkdir()
    (tmp_path / "calls").touch()
    for name in ("gcloud", "python", "sbatch", "srun", "scontrol", "ssh-add", "ssh-keygen"):
        (tools / name).write_text(f"#!{sys.executable} -IS\n{MOCK}")
        (tools / name).chmod(0o755)
    for name in ("bash", "flock", "grep", "mktemp", "rm", "tee"):  # No real gcloud is in reach.
        (tools / name).symlink_to(shutil.which(name))

    def launch(script, options, replies=(), arguments=ARGUMENTS, **environment):
        (tmp_path / "replies").write_text(json.dumps(dict(replies)))
        environment |= {"HOME": str(tmp_path), "PATH": str(tools)}
        command = [sys.executable, "-IS", LAUNCH / script, *options, "--", *arguments]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        calls = map(json.loads, (tmp_path / "calls").read_text().splitlines())
        return ran, [call for call in calls if not call[0].startswith("ssh-")]

    return launch


def names(calls):
    return " ".join(call[0] for call in calls)


def test_a_preempted_pod_is_made_again_and_gets_the_same_words(launch):
    ran, calls = launch("tpu_pod.py", POD, {"describe": ["READY", "PREEMPTED"], "python": [75, 0]})
    assert ran.returncode == 0
    assert names(calls) == "describe scp ssh ssh python describe delete create scp ssh ssh python"
    assert calls[4] == calls[-1] == ["python", "launch/main.py", "--cluster", *ARGUMENTS]
    assert "--spot" in calls[7]
    for name, *words in calls:
        assert (f"--{name}-flag=-oServerAliveInterval=30" in words) == (name in ("ssh", "scp"))


def test_a_refused_run_is_not_tried_again(launch):
    ran, calls = launch("tpu_pod.py", POD, {"describe": ["READY"], "python": [2]})
    assert (ran.returncode, names(calls)) == (2, "describe scp ssh ssh python")


def test_a_refusal_on_one_worker_counts_although_another_crashed_first(launch):
    line = "##### Command execution on worker 3 failed with exit status 2. Continuing."
    ran, calls = launch("tpu_pod.py", POD, {"describe": ["READY"], "ssh": [0, [134, line]]})
    assert (ran.returncode, names(calls)) == (2, "describe scp ssh ssh")


@pytest.mark.parametrize(("held", "status"), [("SHA256:other", 2), ("SHA256:gcloud", 0)])
def test_no_pod_is_made_while_the_agent_lacks_the_key(held, status, launch):
    replies = {"ssh-add": [f"256 {held} a"], "ssh-keygen": ["3072 SHA256:gcloud b"]}
    ran, calls = launch("tpu_pod.py", POD, replies)
    assert ran.returncode == status
    assert ("ssh-add " in ran.stderr) == (not calls) == bool(status)


def test_a_stock_out_spends_no_restart(launch):
    sold_out = [1, 'ERROR: There is no more capacity in the zone "z"; you can try in another zone']
    ran, calls = launch("tpu_pod.py", [*POD, "--restarts=0"], {"create": [sold_out] * 4})
    assert (ran.returncode, names(calls)) == (0, "describe create " * 5 + "scp ssh ssh python")


def test_a_pod_that_cannot_be_set_up_is_given_up_soon(launch):
    ran, calls = launch("tpu_pod.py", POD, {"describe": ["READY"] * 9, "scp": [1] * 9})
    assert (ran.returncode, names(calls)) == (1, " ".join(["describe scp"] * 3))


def test_restarts_are_bounded(launch):
    ran, calls = launch("tpu_pod.py", [*POD, "--restarts=1"], {"create": [1, 1, 1]})
    assert (ran.returncode, names(calls)) == (1, "describe create describe create")


def test_a_pod_needs_a_workdir_that_outlives_it(launch):
    ran, calls = launch("tpu_pod.py", POD, arguments=ARGUMENTS[:2])
    assert ran.returncode == 2 and "--workdir=gs://" in ran.stderr and not calls


@pytest.mark.parametrize(
    ("reply", "restarts_so_far", "requeued"),
    [(0, 0, False), (2, 0, False), (75, 0, True), (137, 19, True), (75, 20, False)],
)
def test_a_slurm_job_requeues_itself_until_it_is_done(reply, restarts_so_far, requeued, launch):
    job = {"SLURM_JOB_ID": "42", "SLURM_RESTART_COUNT": str(restarts_so_far)}
    ran, calls = launch("slurm.py", ["--nodes=2"], {"srun": [reply]}, **job)
    assert ran.returncode == reply and calls[0] == ["sbatch", "--nodes=2"]
    assert calls[1][-5:] == [str(LAUNCH.resolve() / "main.py"), "--cluster", *ARGUMENTS]
    assert calls[2:] == [["scontrol", "requeue", "42"]] * requeued


@pytest.mark.parametrize(("code", "status"), [(2, 2), (21, 143)])
def test_a_refusal_is_not_requeued_when_srun_returns_the_signal_of_the_others(code, status, launch):
    line = f"srun: error: node2: task 9: Exited with exit code {code}"
    ran, calls = launch("slurm.py", [], {"srun": [[143, line]]})
    assert ran.returncode == status and line in ran.stderr
    assert ("scontrol" in names(calls)) == (status != 2)


def test_a_cancelled_slurm_job_stays_cancelled(launch):
    ran, calls = launch("slurm.py", [], {"srun": ["cancelled"]})
    assert (ran.returncode, names(calls)) == (75, "sbatch srun")


@pytest.mark.parametrize(("script", "options"), [("tpu_pod.py", POD), ("slurm.py", [])])
def test_a_dry_run_only_prints(script, options, launch):
    ran, calls = launch(script, [*options, "--dry-run"])
    assert ran.returncode == 0 and "--cluster --config=imagenet1k" in ran.stdout and not calls
