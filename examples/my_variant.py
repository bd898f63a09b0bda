"""A loss, a backbone and a head of one's own, and the config that selects them.

PYTHONPATH=examples real-jax run --config=examples/my_variant.py
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from real_jax.experiment.config import load_config
from real_jax.incremental.heads import Ridge
from real_jax.models.buffer import project
from real_jax.training.losses import cross_entropy


def squared_distillation(network, views, labels, *, teacher, teacher_weight):
    """RED with the squared distance in place of the cosine."""
    features, logits = network(views[0])
    distance = jnp.mean((features - teacher(views[0])) ** 2)
    loss = teacher_weight * distance + (1 - teacher_weight) * cross_entropy(logits, labels)
    return loss, {"distance": distance}


class Perceptron(nn.Module):
    hidden: int
    dtype: Any

    @nn.compact
    def __call__(self, images, train):
        return [nn.relu(nn.Dense(self.hidden, dtype=self.dtype)(images.reshape(len(images), -1)))]


@dataclasses.dataclass(frozen=True)
class PowerRidge(Ridge):
    power: float = 1.0

    def expand(self, memory, features):
        return nn.relu(project(features, self.buffer)) ** self.power


def get_config():
    config = load_config("digits")
    config.red.loss = "my_variant:squared_distillation"
    config.backbone.kind = "my_variant:Perceptron"
    config.analytic.head = "my_variant:PowerRidge"
    with config.unlocked():  # A new key reaches the attribute or keyword argument of its name.
        config.backbone.hidden = 128
        config.analytic.power = 0.5
    return config
