"""The paper's ImageNet-100 run with ResNet-18, on PODNet's subset.

    python launch/main.py --config=configs/imagenet100.py --config.data.path=DIR

Cited from the paper's Table 1, top-1 in percent:

    phases       5     10     25     50
    average  77.19  76.94  76.80  76.62
    last     68.90  68.96  68.91  69.14
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.imagenet()
    config.data.classes = "podnet100"
    config.red.update(epochs=20, teacher_weight=0.8)
    config.analytic.width = 8192
    return config
