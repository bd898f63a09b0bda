"""The memory of one ImageNet-1k phase that has more images than the buffer is wide.

python -m benchmarks.large_phase
"""

import numpy as np

from benchmarks.timing import peak_memory_gb
from real_jax import analytic
from real_jax.incremental.heads import Phase, Ridge
from real_jax.models.buffer import random_buffer

DIM, WIDTH, CLASSES, IMAGES = 512, 16384, 1000, 16384 + 128


def main() -> None:
    rng = np.random.default_rng(0)
    phase = Phase(
        rng.random((IMAGES, DIM), np.float32), rng.integers(CLASSES, size=IMAGES), CLASSES
    )
    memory = {"main": analytic.init(WIDTH, CLASSES, gamma=100.0)}
    Ridge(random_buffer(DIM, WIDTH, seed=0)).learn(memory, phase)
    print(f"peak memory {peak_memory_gb():.1f} GB")


if __name__ == "__main__":
    main()
