"""Joining the other hosts of a pod or cluster, and leaving them."""

import argparse
import ipaddress
import os
import re
import socket
import sys
import threading
from collections.abc import Mapping
from typing import Any

from real_jax.support.errors import UsageError

_SECONDS_FOR_OTHER_HOSTS = 5
# Only host 0 writes the compilation cache. After a restart it may skip a compilation that the
# others make, and they would wait a day for its share of the autotuning.
_XLA_FLAGS = "--xla_gpu_shard_autotuning=false"


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "Run the same command on each.")
    how = group.add_mutually_exclusive_group()
    how.add_argument("--cluster", action="store_true", help="detect a TPU pod, Slurm or Open MPI")
    how.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    group.add_argument("--hosts", type=int, metavar="N", help="with --coordinator: how many")
    group.add_argument("--host", type=int, metavar="I", help="with --coordinator: this one, from 0")


def join(options: argparse.Namespace) -> None:
    """Connects to the other hosts, if the options ask for any. Call it before any array exists."""
    import jax

    placing = options.coordinator, options.hosts, options.host
    arguments: dict[str, Any]
    if options.cluster:
        arguments = {"local_device_ids": own_gpus(os.environ)}
    elif placing == (None, None, None):
        return
    elif None in placing or not 0 <= options.host < options.hosts or ":" not in placing[0]:
        raise UsageError("Give --coordinator=ADDRESS:PORT, --hosts=N and --host, 0 to N - 1.")
    else:
        arguments = {"cluster_detection_method": "deactivate"}
        if options.host == 0:
            arguments["coordinator_bind_address"] = _listening_address(options.coordinator)
    os.environ["XLA_FLAGS"] = f"{_XLA_FLAGS} {os.environ.get('XLA_FLAGS', '')}"
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(*placing, **arguments)
    except ValueError as error:
        raise UsageError(
            f"--cluster found none ({error}). Give --coordinator, --hosts and --host instead."
        ) from None


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Returns this task's share of the GPUs that it sees, or None to leave the choice to JAX.

    JAX takes the one GPU whose number is the task's rank on its node. That GPU does not exist if
    each task sees only its own, and with fewer tasks than GPUs the rest would stay idle.
    """
    listed = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    place = _place_on_node(environment)
    if not listed or not place or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    (rank, num_tasks), num_gpus = place, len(listed.split(","))
    gpus_per_task = environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]  # As in a100:2.
    if num_gpus == 1 or gpus_per_task == str(num_gpus):
        return list(range(num_gpus))
    share, left_over = divmod(num_gpus, num_tasks)
    if left_over:
        raise UsageError(
            f"The {num_tasks} tasks of this node cannot share its {num_gpus} GPUs evenly. Ask for "
            "one task a GPU, or one a node."
        )
    return list(range(rank * share, (rank + 1) * share))


def _place_on_node(environment: Mapping[str, str]) -> tuple[int, int] | None:
    """Returns this task's rank on its node, and the number of tasks there."""
    if size := environment.get("OMPI_COMM_WORLD_LOCAL_SIZE"):
        return int(environment["OMPI_COMM_WORLD_LOCAL_RANK"]), int(size)
    if layout := environment.get("SLURM_STEP_TASKS_PER_NODE"):  # 2(x3),1 stands for 2, 2, 2, 1.
        groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
        counts = [int(count) for count, repeats in groups for _ in range(int(repeats or 1))]
        return int(environment["SLURM_LOCALID"]), counts[int(environment["SLURM_NODEID"])]
    return None


def _listening_address(coordinator: str) -> str:
    """Returns where host 0 listens: on the coordinator's address alone, if others can reach it."""
    name, _, port = coordinator.rpartition(":")
    try:
        found = [entry[4][0] for entry in socket.getaddrinfo(name.strip("[]"), None)]
    except OSError as error:
        raise UsageError(f"Cannot find the coordinator {name}: {error.strerror}.") from None
    # Debian and Ubuntu map a machine's own name to 127.0.1.1, which no other machine reaches.
    is_local_alias = name.strip("[]") not in ("localhost", *found) and any(
        ipaddress.ip_address(address).is_loopback for address in found
    )
    return f"[::]:{port}" if is_local_alias else coordinator


def exit_soon(status: int) -> int:
    """Returns the status of a failure, and sees that this host exits with it soon.

    At exit JAX waits minutes for the other hosts, while they wait for this one in a collective.
    """
    if "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        timer = threading.Timer(_SECONDS_FOR_OTHER_HOSTS, os._exit, [status])
        timer.daemon = True
        timer.start()
    return status
