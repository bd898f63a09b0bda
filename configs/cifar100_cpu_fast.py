"""Our quickest CIFAR-100 recipe: the supervised stream of `cifar100_cpu` alone, which is ACIL.

    real-jax run --config=cifar100_cpu_fast --config.data.path=DIR

docs/results.md has its time and accuracy.
"""

from ml_collections import ConfigDict

from real_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("cifar100_cpu")
    config.analytic.backbone = "supervised"
    return config
