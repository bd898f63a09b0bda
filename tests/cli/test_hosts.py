"""What joins hosts, against a mock of `jax.distributed.initialize`."""

import argparse
import os
import socket

import jax
import pytest
from etils import epath

from real_jax.cli import hosts
from real_jax.experiment.workdir.locking import locked
from real_jax.support.errors import UsageError

NAMES = {"debian": "127.0.1.1", "node0": "10.0.0.7", "localhost": "127.0.0.1"}


@pytest.fixture
def join(monkeypatch):
    """Returns the keyword arguments with which some options start JAX, if they do."""
    calls, parser = [], argparse.ArgumentParser()
    hosts.add_options(parser)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: calls.append(options))
    monkeypatch.setattr(socket, "getaddrinfo", lambda n, _: [(0, 0, 0, "", (NAMES.get(n, n), 0))])
    monkeypatch.setenv("XLA_FLAGS", "--theirs")

    def join(*words):
        hosts.join(parser.parse_args(words))
        return calls.pop() if calls else None

    return join


def test_only_the_cluster_flag_detects_a_cluster(join):
    assert join() is None
    by_hand = join("--coordinator=127.0.0.1:1", "--hosts=2", "--host=1")
    assert by_hand["cluster_detection_method"] == "deactivate"
    assert "cluster_detection_method" not in join("--cluster")


def test_no_host_waits_for_the_autotuning_of_another(join):
    join("--cluster")
    assert os.environ["XLA_FLAGS"] == "--xla_gpu_shard_autotuning=false --theirs"


@pytest.mark.parametrize("name", ["127.0.0.1", "[::1]", "10.0.0.7", *NAMES])
def test_the_coordinator_listens_on_its_address_unless_only_it_could_reach_that(name, join):
    listening = join(f"--coordinator={name}:9", "--hosts=2", "--host=0")["coordinator_bind_address"]
    assert listening == ("[::]:9" if name == "debian" else f"{name}:9")


@pytest.mark.parametrize("words", [["--hosts=2"], ["--coordinator=a:1", "--hosts=2", "--host=2"]])
def test_incomplete_host_options_are_refused(words, join):
    with pytest.raises(UsageError, match="--coordinator=ADDRESS:PORT"):
        join(*words)


@pytest.mark.parametrize(
    ("num_tasks", "are_bound", "gpus_per_task"),
    [
        (8, False, ""),
        (1, False, ""),
        (2, False, ""),
        (8, True, "1"),
        (8, True, ""),
        (2, True, "a100:4"),
        (2, False, "4"),
    ],
)
def test_slurm_tasks_use_each_gpu_of_a_node_once(
    num_tasks, are_bound, gpus_per_task, join, monkeypatch
):
    used, share = [], 8 // num_tasks
    for rank in range(num_tasks):
        visible = range(rank * share, (rank + 1) * share) if are_bound else range(8)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, visible)))
        monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", f"3(x2),{num_tasks},5")
        monkeypatch.setenv("SLURM_NODEID", "2")
        monkeypatch.setenv("SLURM_LOCALID", str(rank))
        monkeypatch.setenv("SLURM_GPUS_PER_TASK", gpus_per_task)
        used += [visible[ordinal] for ordinal in join("--cluster")["local_device_ids"]]
    assert used == list(range(8))


def test_open_mpi_tasks_share_the_gpus_evenly_or_are_refused():
    task = {"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
    assert hosts.own_gpus(task) is None
    assert hosts.own_gpus(task | {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}) == [2, 3]
    with pytest.raises(UsageError, match=r"2 tasks .* 3 GPUs"):
        hosts.own_gpus(task | {"CUDA_VISIBLE_DEVICES": "0,1,2"})


def test_a_pod_without_a_coordinator_is_refused_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(UsageError, match="Add --cluster"), locked(epath.Path(tmp_path / "run")):
        pass
    assert not (tmp_path / "run").exists()
