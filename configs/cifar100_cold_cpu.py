"""CIFAR-100 from a cold start, in 10 tasks of 10 classes, for a CPU.

    real-jax run --config=cifar100_cold_cpu --config.data.path=DIR

docs/results.md has its time and accuracy.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.improved_for_cpu()
    config.data.cold_start = True
    config.supervised.epochs = 22
    config.simsiam.epochs = 20
    config.red.epochs = 22
    config.analytic.backbone = "red+simsiam"
    return config
