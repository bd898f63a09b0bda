"""Our ImageNet-1k recipe: the ingredients of `cifar100_best`, with a ResNet-18.

    real-jax run --config=imagenet1k_best --config.data.path=DIR

It has not been measured.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.improved(defaults.imagenet())
    config.supervised.update(epochs=100, min_area=0.08, trivial_augment=True)
    config.simsiam.update(epochs=100, min_area=0.08)
    config.red.epochs = 100
    config.analytic.update(backbone="red+simsiam", grids=(0, 1, 1, 1))  # 2×2 grids would be 20 GB.
    return config
