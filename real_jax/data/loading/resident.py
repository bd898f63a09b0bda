"""Training batches from images that stay on the devices as uint8."""

from collections.abc import Generator

import jax
import numpy as np

from real_jax.data.augment.crops import Crops
from real_jax.data.loading.batches import Batch, Batches, epochs_from, plan_epoch
from real_jax.support import devices


def resident_batches(
    images: np.ndarray, labels: np.ndarray, crops: Crops, batch_size: int, seed: int
) -> Batches:
    stored = devices.replicate((images, labels))
    gather = devices.parallel(_gather, (None, 0, None), out_axes=0)

    def batches(start_step: int) -> Generator[Batch, None, None]:
        for epoch, steps in epochs_from(start_step, len(images), batch_size):
            plan = plan_epoch(len(images), images.shape[1], crops, batch_size, seed, epoch)
            planned = devices.scatter(plan)
            for step in steps:
                yield gather(stored, planned, np.int32(step))

    return batches


def _gather(
    stored: tuple[jax.Array, jax.Array], planned: list[jax.Array], step: jax.Array
) -> Batch:
    (images, labels), (rows, boxes) = stored, (array[:, step] for array in planned)
    return Batch(images[rows], labels[rows], boxes)
