"""Times a train step with each of the CPU's routes switched off: python -m benchmarks.cpu_routes

Each is tried on the network that it is meant for, in a process of its own.
"""

import contextlib
import os
import time
from unittest import mock

import numpy as np

from benchmarks.stages import in_fresh_process, job_of, split_for, train_rounds
from benchmarks.timing import print_table
from real_jax import runtime
from real_jax.cpu import allocator, convolution, layers, winograd
from real_jax.experiment.config import load_config, override
from real_jax.models.batch_norm import BatchNorm

NETWORKS = {
    "narrow": ("supervised", {"backbone.blocks": "2,1,1", "backbone.widths": "16,32,64"}),
    "wide": ("supervised", {}),
    "small views": ("simsiam", {}),
}
ROUTES = {
    "Winograd's method": ("wide", lambda: mock.patch.object(winograd, "pays", lambda *_: False)),
    "Keeping freed memory": ("wide", lambda: mock.patch.object(allocator, "_set_options")),
    "A product for each output pixel": (
        "small views",
        lambda: mock.patch.object(convolution, "_FEW_OUTPUTS", 0),
    ),
    "Two pixels at once": (
        "narrow",
        lambda: mock.patch.object(convolution, "_CHANNELS_AT_ONCE", 0),
    ),
    "Kernel gradients in chunks": (
        "narrow",
        lambda: mock.patch.multiple(convolution, _IMAGES_A_CHUNK=10**6, _PIXELS_A_CHUNK=10**9),
    ),
    "BatchNorm's gradient by hand": (
        "narrow",
        lambda: mock.patch.dict(
            layers._ROUTES,
            {key: value for key, value in layers._ROUTES.items() if key[0] is not BatchNorm},
            clear=True,
        ),
    ),
    "XLA's flags": ("narrow", lambda: mock.patch.object(runtime, "_XLA_CPU_FLAGS", ())),
}


def seconds_a_step(network, without=None):
    stage, changes = NETWORKS[network]
    config = override(load_config("cifar100_cpu"), {**changes, "supervised.view_size": 0})
    config.supervised.optimiser = "sgd"
    os.environ.pop("XLA_FLAGS", None)
    with ROUTES[without][1]() if without else contextlib.nullcontext():
        runtime.use_cpu_cores(config[stage].batch_size)
        split = split_for(config, None).take(np.arange(2048))
        marks = [time.perf_counter() for _ in train_rounds(*job_of(config, stage, split), [2] * 4)]
    return np.diff(marks).min() / 2


if __name__ == "__main__":
    with_all = {network: in_fresh_process(seconds_a_step, network) for network in NETWORKS}
    rows = [
        [route, network, in_fresh_process(seconds_a_step, network, route) / with_all[network]]
        for route, (network, _) in ROUTES.items()
    ]
    print_table(["Route", "Network", "Time without it / time with it"], rows)
