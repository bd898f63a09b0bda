"""Training batches from images that stay on the devices as uint8."""

import itertools
from collections.abc import Generator

import jax
import numpy as np

from real_jax import devices
from real_jax.data.batches import Batch, Batches, epoch_order, steps_per_epoch
from real_jax.data.crops import Crops, sample_boxes


def resident_batches(
    images: np.ndarray, labels: np.ndarray, crops: Crops, batch_size: int, seed: int
) -> Batches:
    stored = devices.replicate((images, labels))
    gather = devices.parallel(_gather, (None, 0, None), out_axes=0)
    steps = steps_per_epoch(len(images), batch_size)

    def plan(epoch: int) -> list[jax.Array]:
        rows = epoch_order(len(images), batch_size, seed, epoch)
        sizes = np.tile(images.shape[1:3], (rows.size, 1))
        boxes = sample_boxes(np.random.default_rng([seed, epoch, 1]), sizes, crops)
        by_step = rows.astype(np.int32), boxes.reshape(*rows.shape, crops.views, 4)
        return devices.scatter([devices.host_share(array.swapaxes(0, 1)) for array in by_step])

    def batches(start_step: int) -> Generator[Batch, None, None]:
        for epoch in itertools.count(start_step // steps):
            planned = plan(epoch)
            for step in range(max(0, start_step - epoch * steps), steps):
                yield gather(stored, planned, np.int32(step))

    return batches


def _gather(
    stored: tuple[jax.Array, jax.Array], planned: list[jax.Array], step: jax.Array
) -> Batch:
    (images, labels), (rows, boxes) = stored, (array[:, step] for array in planned)
    return Batch(images[rows], labels[rows], boxes)
