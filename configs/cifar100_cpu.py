"""REAL on CIFAR-100 for a CPU: a small network, and a contrastive second stream.

    real-jax run --config=cifar100_cpu --config.data.path=DIR

docs/results.md has its time and accuracy.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.improved_for_cpu()
    config.supervised.epochs = 14
    config.simsiam.epochs = 10
    config.red.epochs = 14
    return config
