"""All four stages on scikit-learn's 8×8 digits, offline, in about a minute.

python launch/main.py --config=configs/digits.py
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.cifar100()
    config.phases = 5
    config.data.update(name="digits", image_size=8, resize=8, flip=False)
    config.data.update(mean=(0.3, 0.3, 0.3), std=(0.4, 0.4, 0.4))
    config.backbone.update(blocks=(1, 1), widths=(32, 64), last_scale=1.0)
    small_batch = {"batch_size": 64, "reference_batch_size": 64}
    config.supervised.update(small_batch, epochs=20, milestones=())
    config.simsiam.update(small_batch, epochs=30, width=256, min_area=0.6)
    config.red.update(small_batch, epochs=10)
    config.analytic.width = 1024
    return config
