"""Times the host's own work for a train step: python -m benchmarks.dispatch

The network has ResNet-18's arrays, each with two channels, so the dispatch is what a real one
costs. The time is the CPU time of the thread that runs the loop, which does not include the step.
"""

import dataclasses
import itertools
import time

import jax
import numpy as np

from benchmarks.stages import NUM_CLASSES, job_of, train_rounds
from benchmarks.timing import print_table
from real_jax import runtime
from real_jax.data.arrays import from_arrays
from real_jax.data.loading.resident import resident_batches
from real_jax.experiment.config import load_config, override
from real_jax.experiment.config.stages import real_stages
from real_jax.support import devices

STEPS, BATCH_SIZE = 192, 16


def milliseconds_a_step(job, state):
    marks = [time.thread_time() for _ in train_rounds(job, state, [STEPS] * 4)]
    return 1e3 * np.diff(marks).min() / STEPS


def main():
    runtime.use_cpu_cores(BATCH_SIZE)
    small = {"data.image_size": 8, "data.resize": 8, "backbone.widths": (2, 2, 2, 2)}
    config = override(load_config("cifar100"), {**small, "supervised.batch_size": BATCH_SIZE})
    images = np.random.default_rng(0).integers(256, size=(STEPS * BATCH_SIZE, 8, 8, 3), dtype="u1")
    split = from_arrays(images, np.arange(len(images)) % NUM_CLASSES).train
    draws = images, split.labels, real_stages(config)[0].crops, BATCH_SIZE, 0
    on_host = jax.device_get(next(resident_batches(*draws, 1)(0)))

    def streamed(_):
        return (devices.scatter(on_host) for _ in itertools.count())

    rows = []
    for name, batches in {
        "Resident, 32 steps a dispatch, as on an accelerator": resident_batches(*draws, 32),
        "Resident, one step a dispatch, as on a CPU": resident_batches(*draws, 1),
        "Streamed, decoding apart": streamed,
    }.items():
        job, state = job_of(config, "supervised", split)
        rows.append([name, milliseconds_a_step(dataclasses.replace(job, batches=batches), state)])
    print(f"{devices.describe()}\n")
    print_table(["Batches", "Host time a step, ms"], rows)


if __name__ == "__main__":
    main()
