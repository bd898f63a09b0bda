"""REAL on all of CIFAR-100 with a small network and short schedules, for a CPU.

    python launch/main.py --config=configs/cifar100_cpu.py --config.data.path=data/cifar100

docs/results.md has its time and accuracy.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config = defaults.cifar100()
    config.backbone.update(blocks=(1, 1, 1, 1), widths=(16, 48, 96, 256))
    config.backbone.last_scale = 1.0  # From 0, so shallow a network starts as 1×1 convolutions.
    config.supervised.update(epochs=14, milestones=(), warmup=0.05, learning_rate=0.2)
    config.simsiam.update(epochs=5, batch_size=128, reference_batch_size=128, width=512)
    config.simsiam.update(learning_rate=0.2, min_area=0.3, constant_predictor_rate=True)
    config.red.update(epochs=10, learning_rate=0.2)
    config.analytic.mirror = True
    return config
