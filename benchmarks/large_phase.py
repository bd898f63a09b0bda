"""The peak RAM of one ImageNet-1k phase that has more images than the buffer is wide.

python -m benchmarks.large_phase
"""

import numpy as np

from benchmarks.timing import peak_memory_gb
from real_jax import analytic
from real_jax.incremental import ridge
from real_jax.models.buffer import expand, random_buffer

DIM, WIDTH, CLASSES, IMAGES, GAMMA = 512, 16384, 1000, 16384 + 128, 100.0


def main() -> None:
    random = np.random.default_rng(0)
    buffer = random_buffer(DIM, WIDTH, seed=0)
    ridge.learn(
        analytic.init(WIDTH, CLASSES, GAMMA),
        lambda features: expand(features, buffer),
        random.random((IMAGES, DIM), np.float32),
        random.integers(CLASSES, size=IMAGES),
        num_classes=CLASSES,
        penalty=lambda *_: GAMMA,
    )
    print(f"peak memory {peak_memory_gb():.1f} GB")


if __name__ == "__main__":
    main()
