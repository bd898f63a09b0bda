"""Two processes of two CPU devices each, on loopback, against one device."""

import functools
import json
import os
import re
import shutil
import signal
import socket
from types import SimpleNamespace

import filelock
import numpy as np
import pytest

from real_jax.support import archive
from tests.data.samples import pictures, write_folder
from tests.experiment.processes import at_steps, finish, launch, refuse_the_data

pytestmark = pytest.mark.slow

NUM_TRAIN, NUM_TEST = 141, 43  # No number of devices or hosts divides them.
# 71 base images make 6 steps, of 6 images a host. Each phase has more rows than the width.
SETTINGS = {
    "data.resize": 10,
    "phases": 1,
    "supervised.min_area": 0.3,
    "supervised.epochs": 3,
    "analytic.calibrate": True,
    "analytic.gamma_share": 0.1,
    "analytic.width": 32,
    **{f"{stage}.batch_size": 12 for stage in ("supervised", "simsiam", "red")},
}


@pytest.fixture(scope="module")
def run(tiny_overrides, tmp_path_factory):
    splits = {"train": pictures(NUM_TRAIN, seed=0), "test": pictures(NUM_TEST, seed=1)}
    folder = write_folder(tmp_path_factory.mktemp("data"), splits)
    settings = tiny_overrides | SETTINGS | {"data.path": folder}

    def run(workdir, hosts, disturb=(None, None), extra=((), ())):
        """Each host's exit status and output."""
        arguments = ["--config=digits", f"--workdir={workdir}"]
        arguments += [f"--config.{key}={value}" for key, value in settings.items()]
        logs = [tmp_path_factory.mktemp("log") / "log" for _ in range(hosts)]
        if hosts == 1:
            processes = [launch([*arguments, *extra[0]], logs[0])]
        else:
            with socket.create_server(("127.0.0.1", 0)) as server:
                arguments += [f"--coordinator=127.0.0.1:{server.getsockname()[1]}", "--hosts=2"]
            processes = [
                launch([*arguments, f"--host={i}", *extra[i]], logs[i], 2, disturb[i])
                for i in range(hosts)
            ]
        statuses = [finish(process) for process in processes]
        return SimpleNamespace(statuses=statuses, logs=[log.read_text() for log in logs])

    return run


@pytest.fixture(scope="module")
def pod(run, tmp_path_factory):
    """One run on two hosts, which is stopped, then loses a host, and then finishes."""
    workdir, copy = tmp_path_factory.mktemp("pod"), tmp_path_factory.mktemp("stopped")
    stopped = run(workdir, 2, (None, functools.partial(at_steps, None, 1, signal.SIGTERM)))
    shutil.copytree(workdir, copy, dirs_exist_ok=True)
    killed = run(workdir, 2, (None, functools.partial(at_steps, 3, 10, signal.SIGKILL)))
    finished = run(workdir, 2)
    assert finished.statuses == [0, 0], finished.logs
    return SimpleNamespace(
        workdir=workdir, stopped_workdir=copy, stopped=stopped, killed=killed, finished=finished
    )


@pytest.fixture(scope="module")
def alone(run, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    ran = run(workdir, 1)
    assert ran.statuses == [0], ran.logs
    return workdir


def arrays(workdir, pattern):
    (path,) = workdir.glob(f"{pattern}.safetensors")
    return archive.load(path).arrays


def assert_same_weights(workdir, other, stages=("supervised", "simsiam", "red")):
    for stage in stages:
        ours, theirs = (arrays(w, f"stages/{stage}-*/backbone") for w in (workdir, other))
        for name, values in ours.items():
            np.testing.assert_allclose(values, theirs[name], rtol=0, atol=1e-5, err_msg=name)


def steps_in(ran, words):
    return [int(re.search(rf"{words} at step (\d+)", log)[1]) for log in ran.logs]


def test_sigterm_to_one_host_stops_both_at_one_step(pod):
    assert pod.stopped.statuses == [75, 75]
    assert steps_in(pod.stopped, "saved") == steps_in(pod.killed, "resuming") == [4, 4]


def test_a_killed_host_costs_only_the_steps_since_the_checkpoint(pod):
    assert pod.killed.statuses[0] not in (0, None)
    assert pod.killed.statuses[1] == -signal.SIGKILL
    # Asked for at step 7 and agreed three steps later; the kill came before step 14.
    assert steps_in(pod.finished, "resuming") == [10, 10]


def test_every_stage_agrees_with_one_undisturbed_device(pod, alone):
    assert all("4 × cpu on 2 host(s)" in log for log in pod.finished.logs)
    assert_same_weights(pod.workdir, alone)


def test_one_host_reports_and_each_image_counts_once(pod):
    assert ["results:" in log for log in pod.finished.logs] == [True, False]
    results = json.loads((pod.workdir / "results.json").read_text())
    assert results["phases"][-1]["num_images"] == NUM_TEST


def test_predictions_on_the_same_backbone_agree_with_one_device(pod, run, tmp_path):
    shutil.copytree(pod.workdir / "stages", tmp_path / "stages")
    ran = run(tmp_path, 1)
    assert ran.statuses == [0] and ran.logs[0].count("reusing") == 3, ran.logs
    ours, theirs = (arrays(w, "variants/*/predictions") for w in (pod.workdir, tmp_path))
    np.testing.assert_array_equal(ours["predictions"], theirs["predictions"])
    assert len(set(ours["predictions"])) == 4


def test_saved_on_four_devices_it_resumes_on_one(pod, alone, run):
    ran = run(pod.stopped_workdir, 1, extra=[["--config.analytic.backbone=supervised"]])
    assert ran.statuses == [0] and steps_in(ran, "resuming") == [4], ran.logs
    assert_same_weights(pod.stopped_workdir, alone, ["supervised"])


def assert_both_refuse(ran, words):
    assert ran.statuses == [2, 2] and all(words in log for log in ran.logs), ran.logs


def test_hosts_must_share_the_workdir(run, tmp_path):
    homes = [tmp_path / "a", tmp_path / "b"]
    for home in homes:
        home.mkdir()
    ran = run("run", 2, [functools.partial(os.chdir, home) for home in homes])
    assert_both_refuse(ran, "Host 1 does not see what host 0 writes")


def test_hosts_must_share_the_config(run, tmp_path):
    assert_both_refuse(run(tmp_path, 2, extra=([], ["--config.seed=1"])), "different configs")


def test_all_hosts_hear_that_the_workdir_is_taken(run, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"):
        assert_both_refuse(run(tmp_path, 2), "Another run is using")


def test_a_host_that_fails_alone_exits_with_its_error_and_ends_the_other(run, tmp_path):
    ran = run(tmp_path, 2, (None, refuse_the_data))
    assert ran.statuses[1] == 2 and ran.statuses[0] not in (0, None), ran.logs
