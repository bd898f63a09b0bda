"""What the loader's workers do. It imports no JAX, so that their processes start quickly."""

import numpy as np

from real_jax.data.augment.crops import Crops, sample_boxes
from real_jax.data.dataset import Split
from real_jax.data.images import decoding, photos
from real_jax.models.preprocessing import Preprocessing

# Each run of so many images in the global batch draws its boxes from a generator of its own.
IMAGES_A_DRAW = 16


def fit_images(
    split: Split, preprocessing: Preprocessing, rows: np.ndarray, images: np.ndarray
) -> None:
    """Writes each row's image, resized and cropped at the centre, into `images`."""
    for row, image in zip(rows, images, strict=True):
        image[:] = preprocessing.fit(photos.load(*split.read(row)))


def cut_views(
    split: Split, crops: Crops, seed: int, requests: np.ndarray, views: np.ndarray
) -> None:
    """Writes random crops into `views`, [n, views, side, side, 3], decoding each image once.

    A request is an image's row, the epoch, the step and the image's place in the global batch.
    The first place is a multiple of `IMAGES_A_DRAW`.
    """
    for start in range(0, len(requests), IMAGES_A_DRAW):
        run = slice(start, start + IMAGES_A_DRAW)
        _, epoch, step, place = requests[start].tolist()
        originals = [decoding.Original(*split.read(row)) for row in requests[run, 0]]
        rng = np.random.default_rng([seed, epoch, 2, step, place])
        boxes = sample_boxes(rng, np.array([original.size for original in originals]), crops)
        for original, its_boxes, its_views in zip(originals, boxes, views[run], strict=True):
            original.cut(its_boxes, its_views)
