"""CIFAR-100 in 10 tasks of 10 classes on a frozen pretrained backbone, with no base phase.

    python launch/main.py --config=configs/cifar100_pretrained.py

On a CPU, `--config.backbone.pretrained_size=98` is a fifth of the work. docs/results.md has its
figures.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.cifar100()
    config.data.base_share = 0.0
    config.backbone.pretrained = "facebook/dinov2-small"
    config.analytic.update(gamma_share=0.1, calibrate=True)
    return config
