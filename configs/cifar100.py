"""The paper's CIFAR-100 run with ResNet-18.

    python launch/main.py --config=configs/cifar100.py

Cited from the paper's Table 1, top-1 in percent:

    phases       5     10     25     50
    average  71.88  71.58  71.31  71.25
    last     64.50  64.61  64.52  64.56
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    return defaults.cifar100()
