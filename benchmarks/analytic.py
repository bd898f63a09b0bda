"""Times the kernel beside its baselines: python -m benchmarks.analytic [--avx2] [PART ...]"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import analytic_avx2
from benchmarks.analytic_baselines import ExplicitInverse, GramAndCholesky, padasip_filter
from benchmarks.timing import matrix_rate, peak_memory_gb, print_table, seconds
from real_jax import analytic

GAMMA = 0.1
NUM_CLASSES = 100
_BESIDE_BASELINES = ["Kernel, s", "(a), s", "(b), s", "(a) / kernel", "(b) / kernel"]


def relu_rows(n: int, dim: int, num_classes: int = NUM_CLASSES) -> tuple[np.ndarray, np.ndarray]:
    """Rows like the paper's, ReLU(features · B), with one-hot targets."""
    random = np.random.default_rng(0)
    features = np.abs(random.standard_normal((n, 512), np.float32))
    x = features @ (random.uniform(-1, 1, (512, dim)) / 512**0.5).astype(np.float32)
    targets = np.eye(num_classes, dtype=np.float32)[random.integers(num_classes, size=n)]
    return np.maximum(x, 0, out=x), targets


def time_update(state: analytic.State, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The first call, with its compilation, and the best of three more, or of a second's worth."""
    call = partial(analytic.update, state, x, y)
    first, second = seconds(call), seconds(call)
    return first, min(second, seconds(call, repeats=max(2, int(1 / second))))


def one_update() -> None:
    """One phase of CIFAR-100: 1000 rows at the paper's width."""
    dim, rows = 8192, relu_rows(1000, 8192)
    first, ours = time_update(analytic.init(dim, NUM_CLASSES, GAMMA), *rows)
    b = seconds(partial(GramAndCholesky(dim, NUM_CLASSES, GAMMA).learn, *rows), repeats=3)
    a = seconds(partial(ExplicitInverse(dim, NUM_CLASSES, GAMMA).learn, *rows))
    print(f"The first update took {first:.2f} s.\n")
    print_table(_BESIDE_BASELINES, [(ours, a, b, a / ours, b / ours)])


def cifar() -> None:
    """All phases of CIFAR-100. The time of (a) is extrapolated from two batches."""
    dim, base, phase, num_phases = 8192, 25_000, 1000, 25
    x, y = relu_rows(base + num_phases * phase, dim)
    phases = [(x[i : i + phase], y[i : i + phase]) for i in range(base, len(x), phase)]
    reference = ExplicitInverse(dim, NUM_CLASSES, GAMMA)
    most = reference.MAX_ROWS
    a = base // most * seconds(partial(reference.learn, x[:most], y[:most]))
    a += num_phases * seconds(partial(reference.learn, *phases[0]))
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

    ours, b = seconds(our_stage), seconds(scipy_stage)
    print_table(_BESIDE_BASELINES, [(ours, a, b, a / ours, b / ours)])
    error = np.linalg.norm(weights["ours"] - weights["scipy"]) / np.linalg.norm(weights["scipy"])
    print(f"The last weights differ from (b)'s by {error:.0e}.\n")


def live_loop() -> None:
    """One eager call for each row, as a filter or a bandit makes them."""

    def ours(x: np.ndarray, y: np.ndarray, forgetting: float) -> analytic.State:
        state = analytic.init(x.shape[1], 1, GAMMA)
        for row, target in zip(x[:, None], y[:, None], strict=True):
            state = analytic.update(state, row, target, forgetting=forgetting)
        return state

    def theirs(x: np.ndarray, y: np.ndarray, forgetting: float) -> np.ndarray:
        rls = padasip_filter(x.shape[1], GAMMA, forgetting)
        for row, target in zip(x, y, strict=True):
            rls.adapt(target, row)
        return rls.w

    random, table = np.random.default_rng(0), []
    for dim, n, slow_n in ((8, 4000, 4000), (32, 2000, 2000), (128, 1000, 300), (512, 300, 10)):
        x, y = random.normal(size=(n, dim)), random.normal(size=n)
        for forgetting in (1.0, 0.999):
            t = seconds(partial(ours, x, y, forgetting), repeats=5) / n
            c = seconds(partial(theirs, x[:slow_n], y[:slow_n], forgetting), repeats=5) / slow_n
            table.append((dim, forgetting, 1e6 * t, 1e6 * c, c / t))
    print_table(["d", "Forgetting", "Kernel, µs", "(c), µs", "(c) / kernel"], table)


def tracking() -> None:
    """The errors of both filters in the 500 rows after the signs of 8 weights flip."""
    random = np.random.default_rng(0)
    x, system = random.normal(size=(1000, 8)), random.normal(size=8)
    y = x @ system * np.repeat([1, -1], 500) + 0.1 * random.normal(size=1000)
    state, ours = analytic.init(8, 1, GAMMA), np.empty(1000)
    for i in range(1000):
        ours[i] = y[i] - x[i] @ np.asarray(state.weights)[:, 0]
        state = analytic.update(state, x[i, None], y[i, None], forgetting=0.98)
    theirs = padasip_filter(8, GAMMA, 0.98).run(y, x)[1]
    print_table(
        ["Kernel, mean squared error", "(c), mean squared error", "Largest difference in an error"],
        [(np.mean(ours[500:] ** 2), np.mean(theirs[500:] ** 2), np.abs(ours - theirs).max())],
    )


def single_rows() -> None:
    """One row at a time under `scan`."""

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
        c = seconds(partial(padasip_filter(dim, GAMMA).run, y[:slow_n, 0], x[:slow_n]), 2) / slow_n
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


PARTS = {
    part.__name__: part
    for part in (one_update, cifar, live_loop, tracking, single_rows, shapes, imagenet)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--avx2", action="store_true", help="keep every side from using AVX-512")
    options = parser.parse_args()
    names = options.parts or list(PARTS)
    if options.avx2:
        os.environ.update(analytic_avx2.ENVIRONMENT)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in names:
        # A fresh process gives each part its own peak memory and compilations.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            if options.avx2:
                process.submit(analytic_avx2.hold_jax_products).result()
            process.submit(PARTS[name]).result()


if __name__ == "__main__":
    main()
