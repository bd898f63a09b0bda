"""A fourth training stage: RED's student goes on with mixup, under another optimiser.

PYTHONPATH=examples real-jax run --config=examples/my_stage.py
"""

import dataclasses

import jax
import optax

import real_jax
from real_jax.training.losses import cross_entropy


def mixup(network, views, labels, *, key):
    share = jax.random.beta(key, 0.4, 0.4)
    _, logits = network(share * views[0] + (1 - share) * views[0, ::-1])
    loss = share * cross_entropy(logits, labels) + (1 - share) * cross_entropy(logits, labels[::-1])
    return loss, {"share": share}


def stages(config):
    paper = {stage.name: stage for stage in real_jax.real_stages(config)}
    red = paper["red"]
    schedule = dataclasses.replace(red.schedule, epochs=2, learning_rate=1e-3)
    polish = real_jax.Stage("polish", red.network, mixup, schedule, red.crops, red.augmentation)
    polish = dataclasses.replace(polish, optimiser=optax.adamw, start="red")
    return [*paper.values(), polish]


def get_config():
    config = real_jax.load_config("digits")
    config.stages = "my_stage:stages"
    config.analytic.backbone = "polish"
    return config
