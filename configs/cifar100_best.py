"""Our CIFAR-100 recipe for an accelerator: a long-trained ResNet-18, with both streams read.

    real-jax run --config=cifar100_best --config.data.path=DIR

It has not been measured.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.improved(defaults.cifar100())
    config.supervised.update(epochs=100, view_size=0, trivial_augment=True)
    config.simsiam.epochs = 200
    config.red.update(epochs=200, view_size=0)
    config.analytic.backbone = "red+simsiam"
    return config
