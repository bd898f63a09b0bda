"""Helpers that the benchmarks share."""

import resource
import sys
import time
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The shortest wall time of `call`, including the wait for the JAX arrays that it returns."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return min(times)


def peak_memory_gb() -> float:
    """The most host memory that this process has held so far."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def matrix_rate(dtype: type = np.float64, size: int = 3072) -> float:
    """GFLOP/s of a square matrix product in JAX, on the default device."""
    with jax.enable_x64(True):
        matrix = jnp.ones((size, size), dtype)
        product = jax.jit(lambda a, b: jnp.matmul(a, b, precision="highest"))
        return 2 * size**3 / seconds(lambda: product(matrix, matrix), repeats=4) / 1e9


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, with floats to three significant digits."""
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else cell for cell in row)
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)
