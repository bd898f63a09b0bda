"""The paper's CIFAR-100 run with ResNet-32.

    python launch/main.py --config=configs/cifar100_resnet32.py

Cited from the paper's Table 1, top-1 in percent:

    phases       5     10     25     50
    average  67.97  67.83  67.86  67.80
    last     60.28  60.04  60.03  60.05
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.cifar100()
    config.backbone.update(blocks=(5, 5, 5), widths=(16, 32, 64))
    return config
