"""Our most accurate CIFAR-100 recipe for a CPU: a long supervised stream alone, which is ACIL.

    real-jax run --config=cifar100_cpu_best --config.data.path=DIR

docs/results.md has its time and accuracy.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.cifar100()
    config.backbone.update(blocks=(1, 1, 1, 1), widths=(16, 64, 128, 384), last_scale=1.0)
    config.supervised.update(epochs=40, learning_rate=0.2, milestones=(), warmup=0.05)
    config.analytic.update(defaults.RICHER_HEAD, backbone="supervised", width=12288)
    return config
