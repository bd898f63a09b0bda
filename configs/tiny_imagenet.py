"""Tiny-ImageNet with ResNet-18: 100 base classes, then 10 phases of 10, at 64 pixels.

    real-jax run --config=tiny_imagenet --config.data.path=tiny-imagenet-200

The folder is the published archive, unpacked. The paper has no such run, so the schedules are
those of its CIFAR-100 run. They have not been tuned or measured on this data set.
"""

from ml_collections import ConfigDict

from real_jax.experiment import defaults


def get_config() -> ConfigDict:
    config, imagenet = defaults.cifar100(), defaults.imagenet().data
    config.data.update(name="tiny_imagenet", image_size=64, resize=64)
    config.data.update(mean=imagenet.mean, std=imagenet.std)
    return config
