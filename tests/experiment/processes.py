"""Runs in processes of their own, and the disturbances that such a process can call first."""

import functools
import itertools
import multiprocessing
import os
import re
import signal
import sys
import threading

import jax

from real_jax import cli
from real_jax.data.sources import opening
from real_jax.experiment.interruptions import Interruptions
from real_jax.support.errors import UsageError
from real_jax.training.loop import Request

_SLOW_IMPORTS = [
    __name__,
    "real_jax.experiment.run",
    "real_jax.report.figures",
    "orbax.checkpoint",
    "tensorboardX",
]
_FILE_OPERATIONS = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "shutil.rmtree"}


def launch(arguments, log, devices=1, disturb=None):
    """Starts `real-jax run` in a process that is forked with its imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_SLOW_IMPORTS)
    process = context.Process(target=_run, args=(arguments, log, devices, disturb), daemon=True)
    process.start()
    return process


def finish(process):
    """Returns its exit status. One that hangs is killed, and has none."""
    process.join(timeout=600)
    status = process.exitcode
    process.kill()
    return status


def _run(arguments, log, devices, disturb):
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling takes most of the time.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    initialize = functools.partial(jax.distributed.initialize, heartbeat_timeout_seconds=20)
    jax.distributed.initialize = initialize  # JAX would miss a lost host only after 100 s.
    if disturb:
        disturb()
    status = cli.main(["run", *arguments])
    jax.distributed.shutdown()  # A forked process runs no exit handlers.
    sys.exit(status)


def at_steps(save, signalled, signal_number):
    """Asks for a checkpoint, and gets a signal, before these steps, counted from the launch."""
    steps, request = itertools.count(1), Interruptions.request

    def disturbed(self):
        step = next(steps)
        if step == signalled:
            os.kill(os.getpid(), signal_number)
        return Request.SAVE if step == save else request(self)

    Interruptions.request = disturbed


def refuse_the_data():
    def open_dataset(*arguments, **options):
        raise UsageError("This host has no data.")

    opening.open_dataset = open_dataset


def watch_files(workdir, fatal="", delay=0.0):
    """Logs each file operation in the workdir, and kills the run `delay` seconds into `fatal`."""
    kill = functools.partial(os.kill, os.getpid(), signal.SIGKILL)

    def on_event(event, arguments):
        if event in _FILE_OPERATIONS and str(arguments[0]).startswith(str(workdir)):
            path = os.path.relpath(arguments[0], workdir)
            line = f"file: {event} {re.sub(r'[0-9a-f]{32}|tfevents.*', '*', path)}"  # Not random.
            os.write(2, f"{line}\n".encode())
            if line == fatal:
                threading.Timer(delay, kill).start() if delay else kill()

    sys.addaudithook(on_event)
