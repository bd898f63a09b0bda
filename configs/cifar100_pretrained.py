"""CIFAR-100 in 10 tasks of 10 classes on a frozen pretrained backbone, with no base phase.

    python launch/main.py --config=configs/cifar100_pretrained.py

`--config.backbone.pretrained=timm/resnet18.a1_in1k` is the quickest on a CPU. docs/results.md has
the figures.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.cifar100()
    config.data.base_share = 0.0
    config.backbone.pretrained = "facebook/dinov2-small"
    config.analytic.update(gamma=0.5, relative_gamma=True, calibrate=True)
    return config
