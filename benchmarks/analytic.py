"""Times the kernel beside its baselines: python -m benchmarks.analytic [PART ...]"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.analytic_baselines import ExplicitInverse, GramAndCholesky, padasip_filter
from benchmarks.timing import matrix_rate, peak_memory_gb, print_table, seconds
from real_jax import analytic

GAMMA = 0.1
NUM_CLASSES = 100


def relu_rows(n: int, dim: int, num_classes: int = NUM_CLASSES) -> tuple[np.ndarray, np.ndarray]:
    """Rows like the paper's, ReLU(features · B), with one-hot targets."""
    random = np.random.default_rng(0)
    features = np.abs(random.standard_normal((n, 512), np.float32))
    x = features @ (random.uniform(-1, 1, (512, dim)) / 512**0.5).astype(np.float32)
    targets = np.eye(num_classes, dtype=np.float32)[random.integers(num_classes, size=n)]
    return np.maximum(x, 0, out=x), targets


def time_update(state: analytic.State, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The first call, with its compilation, and the best of three more."""
    call = partial(analytic.update, state, x, y)
    return seconds(call), seconds(call, repeats=3)


def cifar() -> None:
    """One update, then the whole analytic stage of CIFAR-100."""
    dim, base, phase, num_phases = 8192, 25_000, 1000, 25
    x, y = relu_rows(base + num_phases * phase, dim)
    phases = [(x[i : i + phase], y[i : i + phase]) for i in range(base, len(x), phase)]
    first, ours = time_update(analytic.init(dim, NUM_CLASSES, GAMMA), *phases[0])
    scipy = seconds(partial(GramAndCholesky(dim, NUM_CLASSES, GAMMA).learn, *phases[0]), repeats=3)
    reference = ExplicitInverse(dim, NUM_CLASSES, GAMMA)
    most = reference.MAX_ROWS
    reference_batch = seconds(partial(reference.learn, x[:most], y[:most]))
    reference_phase = seconds(partial(reference.learn, *phases[0]))
    del reference
    weights = {}

    def our_stage() -> None:
        empty = analytic.init_statistics(dim, NUM_CLASSES)
        state = analytic.to_state(analytic.accumulate(empty, x[:base], y[:base]), GAMMA)
        for rows in phases:
            state = analytic.update(state, *rows)
        weights["ours"] = np.asarray(state.weights)

    def scipy_stage() -> None:
        learner = GramAndCholesky(dim, NUM_CLASSES, GAMMA)
        for rows in [(x[:base], y[:base]), *phases]:
            weights["scipy"] = learner.learn(*rows)

    reference_stage = base // most * reference_batch + num_phases * reference_phase
    times = {
        "one update": (ours, reference_phase, scipy),
        "stage; (a) extrapolated": (seconds(our_stage), reference_stage, seconds(scipy_stage)),
    }
    print_table(
        ["Work", "Kernel, s", "(a), s", "(b), s", "(a) / kernel", "(b) / kernel"],
        [(work, t, a, b, a / t, b / t) for work, (t, a, b) in times.items()],
    )
    error = np.linalg.norm(weights["ours"] - weights["scipy"]) / np.linalg.norm(weights["scipy"])
    print(f"First update: {first:.2f} s. The stage's weights differ from (b)'s by {error:.0e}.\n")


def single_rows() -> None:
    @jax.jit
    def scan(state: analytic.State, x: jax.Array, y: jax.Array) -> analytic.State:
        return jax.lax.scan(lambda s, row: (analytic.update(s, *row), None), state, (x, y))[0]

    table = []
    for dim, n, slow_n in ((64, 20_000, 2000), (512, 2000, 100), (2048, 500, 5)):
        x, y = relu_rows(n, dim, num_classes=1)
        state = analytic.init(dim, 1, GAMMA)
        ours = (
            seconds(partial(scan, state, jnp.asarray(x[:, None]), jnp.asarray(y[:, None])), 3) / n
        )
        a = seconds(partial(ExplicitInverse(dim, 1, GAMMA).learn, x[:1], y[:1]), slow_n)
        c = seconds(partial(padasip_filter, x[:slow_n], y[:slow_n], GAMMA), 2) / slow_n
        table.append((dim, 1e6 * ours, 1e6 * a, 1e6 * c, a / ours, c / ours))
    print_table(["d", "Kernel, µs", "(a), µs", "(c), µs", "(a) / kernel", "(c) / kernel"], table)


def shapes() -> None:
    """Sizes that are not round, against the time that 3nd² or nd² + 2d³ operations must take."""
    rate = matrix_rate()
    print(f"Float64 matrix rate on {jax.devices()[0].device_kind}: {rate:.0f} GFLOP/s\n")
    table = []
    for dim, n in ((777, 333), (3001, 37), (5003, 1237), (8191, 999), (2001, 9001)):
        first, best = time_update(analytic.init(dim, NUM_CLASSES, GAMMA), *relu_rows(n, dim))
        operations = dim**2 * min(3 * n, n + 2 * dim)
        table.append((dim, n, first, best, f"{operations / best / 1e9 / rate:.0%}"))
    print_table(["d", "n", "First call, s", "Later calls, s", "Share of the matrix rate"], table)


def imagenet() -> None:
    dim, n, num_classes = 16_384, 12_800, 1000
    state = analytic.init(dim, num_classes, GAMMA)
    elapsed = seconds(partial(analytic.update, state, *relu_rows(n, dim, num_classes)))
    print(f"d = {dim}, n = {n}: {elapsed:.0f} s, peak host memory {peak_memory_gb():.1f} GB\n")


PARTS = {part.__name__: part for part in (cifar, single_rows, shapes, imagenet)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in names:
        # A fresh process gives each part its own peak memory and compilations.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(PARTS[name]).result()


if __name__ == "__main__":
    main()
