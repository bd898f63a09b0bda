"""Small image files for tests."""

import io

import numpy as np
from PIL import Image

CLASSES = ["ant", "bee", "cat", "dog"]


def encode(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def pictures(count, seed):
    """(JPEG, label) of many sizes, in which a class is a tint under much noise."""
    rng, tints = np.random.default_rng(seed), np.eye(len(CLASSES), 3) * 25 + 110
    pairs = []
    for label in np.arange(count) % len(CLASSES):
        coarse = rng.normal(tints[label], 45, (4, 4, 3)).clip(0, 255).astype(np.uint8)
        image = Image.fromarray(coarse).resize(rng.integers(16, 40, 2).tolist())
        pairs.append((encode(image), int(label)))
    return pairs


def write_folder(root, pairs, names=CLASSES):
    for split, images in pairs.items():
        for number, (content, label) in enumerate(images):
            path = root / split / names[label] / f"{number:04}.JPEG"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return root
