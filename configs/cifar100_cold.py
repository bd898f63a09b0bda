"""CIFAR-100 from a cold start, in 10 tasks of 10 classes, for an accelerator.

    real-jax run --config=cifar100_cold --config.data.path=DIR

It has not been measured.
"""

from ml_collections import ConfigDict

from real_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("cifar100_best")
    config.data.cold_start = True
    config.simsiam.epochs = 500  # An epoch has a fifth of the images.
    return config
