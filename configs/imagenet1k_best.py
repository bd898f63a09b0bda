"""Our ImageNet-1k recipe: a long-trained ResNet-18, and a richer head.

    python launch/main.py --config=configs/imagenet1k_best.py --config.data.path=DIR

It has not been measured. See docs/results.md.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.improved(defaults.imagenet())
    config.supervised.update(epochs=300, learning_rate=0.25, trivial_augment=True)
    config.supervised.weight_decay = 5e-5
    config.analytic.grids = (0, 1, 1, 1)  # Each host holds all features; 2×2 grids would be 11 GB.
    return config
