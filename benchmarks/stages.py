"""Times each stage beside PyTorch, loading included: python -m benchmarks.stages [CONFIG ...]"""

import argparse
import functools
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from PIL import Image

from benchmarks.timing import matrix_rate, peak_memory_gb, print_table
from real_jax import runtime
from real_jax.data.arrays import from_arrays
from real_jax.data.sources.opening import open_dataset
from real_jax.experiment.config import load_config, override
from real_jax.experiment.config.backbone import untrained_backbone
from real_jax.experiment.config.loaders import batches_for
from real_jax.experiment.config.stages import real_stages
from real_jax.experiment.streams.pipeline import BasePhase
from real_jax.features.branch import Pooling
from real_jax.features.extraction import Extractor
from real_jax.models.backbone import build
from real_jax.support import devices
from real_jax.training import loop
from real_jax.training.step import backbone_variables, build_step, init_state

NETWORKS = {
    "cifar100_resnet32": "ResNet-32",
    "cifar100": "ResNet-18",
    "imagenet1k": "ResNet-18, 224",
}
FORWARD_PASSES = {"supervised": 3, "simsiam": 6, "red": 4, "features": 1}  # Backward counts two.
CPU_BATCH_SIZES = {"cifar100_resnet32": 128, "cifar100": 64, "imagenet1k": 16}
NUM_CLASSES, NUM_PHOTOS, ROUNDS = 8, 64, 3


def write_photos(root):
    """JPEGs of ImageNet's usual size, about 100 kB each."""
    rng = np.random.default_rng(0)
    for number in range(NUM_PHOTOS):
        path = root / "train" / str(number % NUM_CLASSES) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(256, size=(90, 120, 3), dtype=np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(path, quality=90)


def split_for(config, root):
    if config.data.image_size > 32:
        return open_dataset("photos", str(root), "", epath.Path(root) / "index").train
    images = np.random.default_rng(0).integers(256, size=(25_000, 32, 32, 3), dtype=np.uint8)
    return from_arrays(images, np.arange(len(images)) % NUM_CLASSES).train


def job_of(config, name, split):
    """A stage's job on these images, with a teacher of random weights if it needs one."""
    backbone = untrained_backbone(config)
    batches = batches_for(config, split, backbone.preprocessing)
    (stage,) = (stage for stage in real_stages(config) if stage.name == name)
    job = BasePhase(backbone, split, split, NUM_CLASSES, 0, batches).job(stage)
    state = jax.jit(functools.partial(init_state, job.task))(0)
    teacher = jax.device_get(backbone_variables(state)) if stage.teacher else None
    return job, state._replace(constants=teacher)


def train_rounds(job, state, sizes):
    """Yields once the devices have finished each round of `sizes` steps, all in one loop."""
    steps = loop.train(
        build_step(job.task),
        state,
        job.batches,
        num_steps=sum(sizes),
        steps_per_epoch=sizes[0],
        request=lambda: loop.Request.CONTINUE,
        on_step=lambda: None,
    )
    yield from (None for _ in steps)


def our_rounds(config, work, split, sizes):
    name = "supervised" if work == "features" else work
    batch_size = config[name].batch_size
    split = split.take(np.arange(max(len(split), sum(sizes) * batch_size)) % len(split))
    job, state = job_of(config, name, split)
    if work != "features":
        yield from train_rounds(job, state, sizes)
        return
    extractor = Extractor(untrained_backbone(config), Pooling())
    variables = jax.device_get(backbone_variables(state))
    for steps in sizes:
        yield extractor.of_split(variables, split.take(np.arange(steps * batch_size)))


def measure(side, name, works, root, on_cpu):
    """For each work, (seconds until the first round is done, images a second); then peak GB."""
    config = load_config(name)
    if on_cpu:  # The paper's batches would take a CPU minutes.
        stages = ("supervised", "simsiam", "red")
        config = override(
            config, {f"{stage}.batch_size": CPU_BATCH_SIZES[name] for stage in stages}
        )
    if side == "ours":
        runtime.use_cpu_cores(config.supervised.batch_size)
        rounds = our_rounds
    else:
        from benchmarks import stages_torch

        rounds = functools.partial(stages_torch.rounds, best=side == "best")
    split, measured = split_for(config, root), {}
    for work in works:
        steps = max(1, 6 // FORWARD_PASSES[work]) if on_cpu else 64
        batch_size = config["supervised" if work == "features" else work].batch_size
        marks = [time.perf_counter()]
        marks += [time.perf_counter() for _ in rounds(config, work, split, [steps] * (1 + ROUNDS))]
        first, *later = np.diff(marks).tolist()
        measured[work] = first, steps * batch_size / min(later)
    if on_cpu:
        return measured, peak_memory_gb()
    if side == "ours":
        return measured, jax.local_devices()[0].memory_stats()["peak_bytes_in_use"] / 1e9
    return measured, stages_torch.peak_device_gb()


def describe_device():
    dtype = devices.compute_dtype()
    rate = matrix_rate(dtype, 3072 if jax.default_backend() == "cpu" else 8192)
    print(f"{devices.describe()}: {rate:.0f} GFLOP/s in {jnp.dtype(dtype)} matrix products\n")
    gigaflops = {}
    for name in NETWORKS:
        config = load_config(name)
        module, side = build(untrained_backbone(config).architecture), config.data.image_size
        image = jnp.zeros((1, side, side, 3))
        variables = jax.eval_shape(
            functools.partial(module.init, train=False), jax.random.key(0), image
        )
        forward = jax.jit(functools.partial(module.apply, train=False)).lower(variables, image)
        gigaflops[name] = forward.cost_analysis()["flops"] / 1e9
    return jax.default_backend() == "cpu", rate * jax.device_count(), gigaflops


def in_fresh_process(function, *arguments):
    """So that peak memory, thread pools and a GPU's memory belong to one side."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", help=f"any of {', '.join(NETWORKS)}; default: all")
    parser.add_argument("--works", nargs="+", choices=FORWARD_PASSES, default=list(FORWARD_PASSES))
    options = parser.parse_args(arguments)
    on_cpu, rate, gigaflops = in_fresh_process(describe_device)
    speeds, memory = [], []
    with tempfile.TemporaryDirectory() as root:
        write_photos(Path(root))
        for name in options.configs or NETWORKS:
            sides = [
                in_fresh_process(measure, side, name, options.works, root, on_cpu)
                for side in ("ours", "eager", "best")
            ]
            memory.append([NETWORKS[name], *(peak for _, peak in sides)])
            for work in options.works:
                (first, ours), (_, eager), (_, best) = (measured[work] for measured, _ in sides)
                share = ours * FORWARD_PASSES[work] * gigaflops[name] / rate
                ratios = ours / eager, ours / best
                speeds.append(
                    [NETWORKS[name], work, ours, eager, best, *ratios, first, f"{share:.0%}"]
                )
    rates = ["Ours, img/s", "(a), img/s", "(b), img/s", "Ours / (a)", "Ours / (b)"]
    print_table(["Network", "Work", *rates, "First round, s", "Share of the matrix rate"], speeds)
    print_table(["Peak memory, GB", "Ours", "(a)", "(b)"], memory)


if __name__ == "__main__":
    main()
