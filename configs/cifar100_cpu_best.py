"""Our most accurate CIFAR-100 recipe for a CPU: REAL, with a head that reads both streams.

    real-jax run --config=cifar100_cpu_best --config.data.path=DIR

docs/results.md has its time and accuracy.
"""

from ml_collections import ConfigDict

from real_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("cifar100_cpu")
    config.analytic.backbone = "red+simsiam"
    return config
