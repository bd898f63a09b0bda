"""Small photos whose class is their colour, and a backbone that costs nothing."""

import hashlib
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from real_jax.classifier.ledger import Example
from real_jax.features.branch import Branch, Pooling
from real_jax.features.feature_map import FeatureMap
from real_jax.features.scaling import Scaling
from real_jax.models import backbone as backbones
from real_jax.models.buffer import random_buffer
from real_jax.models.preprocessing import Preprocessing

DIM = 12
COLOURS = {
    "red": (210, 40, 40),
    "green": (40, 210, 40),
    "blue": (40, 40, 210),
    "yellow": (210, 210, 40),
}


def photo(colour, seed, size=(48, 40)):
    random = np.random.RandomState([*COLOURS[colour], seed])
    noise = random.randint(-40, 40, (5, 6, 3))
    small = Image.fromarray((noise + COLOURS[colour]).astype(np.uint8))
    return small.resize(size, Image.Resampling.NEAREST)


def write_classes(root, classes, seeds=range(3)):
    """`classes` is colours, or a colour for each class name."""
    for name in classes:
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            colour = classes[name] if isinstance(classes, dict) else name
            photo(colour, seed).save(root / name / f"{seed}.png")
    return root


def as_examples(features):
    """Rows of features as if they were those of photos 0.png, 1.png and so on."""
    return [
        Example(f"{number}.png", hashlib.sha256(b"%d" % number).digest(), row.astype(np.float32))
        for number, row in enumerate(features)
    ]


def content(model):
    """The bytes of all of a model's files."""
    return {path.name: path.read_bytes() for path in Path(model).iterdir()}


def tiny_feature_map(seed=0, width=48):
    architecture = {"kind": "vit", "patch": 8, "width": DIM, "depth": 1, "heads": 2, "hidden": 16}
    pixels = np.zeros((1, 64, 64, 3), np.float32)
    module = backbones.build(architecture)
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), pixels, False))
    random = np.random.RandomState(seed)

    def draw(path, leaf):
        values = random.randn(*leaf.shape) * leaf.shape[0] ** -0.5
        if path[-1].key != "kernel":
            values = values / 10 + (path[-1].key == "scale")
        return values.astype(np.float32)

    preprocessing = Preprocessing(64, 64, (0.5,) * 3, (0.25,) * 3)
    network = backbones.Backbone(architecture, preprocessing, jax.tree.map_with_path(draw, shapes))
    scaling = Scaling(np.full(DIM, 0.1, np.float32), np.full(DIM, 2, np.float32))
    return FeatureMap((Branch(network, Pooling()),), scaling, random_buffer(DIM, width, seed))
