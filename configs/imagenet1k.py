"""The paper's ImageNet-1k run with ResNet-18.

    python launch/main.py --config=configs/imagenet1k.py --config.data.path=DIR

Cited from the paper's Table 1, top-1 in percent:

    phases       5     10     25     50
    average  67.32  66.97  66.81  66.96
    last     57.97  57.86  57.92  57.84
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    return defaults.imagenet()
