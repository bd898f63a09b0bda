"""Our CIFAR-100 recipe for an accelerator: a long-trained ResNet-18, and a richer head.

    python launch/main.py --config=configs/cifar100_best.py

It aims at 77 average and 71 last top-1, and has not been measured. See docs/results.md.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.improved(defaults.cifar100())
    config.supervised.update(epochs=300, learning_rate=0.25, trivial_augment=True)
    return config
