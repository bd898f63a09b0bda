"""Our most accurate CIFAR-100 recipe for a CPU: a supervised ResNet-10, and a richer head.

    python launch/main.py --config=configs/cifar100_cpu_best.py --config.data.path=data/cifar100

docs/results.md has its time, its accuracy and the gain of each trick.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.improved(defaults.cifar100())
    config.backbone.update(blocks=(1, 1, 1, 1), widths=(16, 64, 128, 384), last_scale=1.0)
    config.supervised.update(epochs=40, learning_rate=0.2)
    config.analytic.width = 12288
    return config
