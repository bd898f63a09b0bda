"""Training batches from images that stay on the devices as uint8."""

from collections.abc import Generator

import jax
import numpy as np

from real_jax.data.augment.crops import Crops
from real_jax.data.loading.batches import Batch, Batches, epochs_from, plan_epoch
from real_jax.support import devices

_ACCELERATOR_STEPS_AT_ONCE = 32  # One step there takes about as long as its dispatch.


def resident_batches(
    images: np.ndarray,
    labels: np.ndarray,
    crops: Crops,
    batch_size: int,
    seed: int,
    steps_at_once: int | None = None,
) -> Batches:
    """Returns batches that each hold `steps_at_once` steps, or what is left of their epoch.

    The default is several on an accelerator, and one on a CPU, where XLA's loops are slow.
    """
    stored = devices.replicate((images, labels))
    gather = devices.parallel(_gather, (None, 0, None), out_axes=0)
    at_once = steps_at_once or (1 if jax.default_backend() == "cpu" else _ACCELERATOR_STEPS_AT_ONCE)

    def batches(start_step: int) -> Generator[Batch, None, None]:
        for epoch, steps in epochs_from(start_step, len(images), batch_size):
            plan = plan_epoch(len(images), images.shape[1], crops, batch_size, seed, epoch)
            planned = devices.scatter(plan)
            for first in steps[::at_once]:
                chosen = np.arange(first, min(first + at_once, steps.stop), dtype=np.int32)
                yield gather(stored, planned, chosen if at_once > 1 else chosen[0])

    return batches


def _gather(
    stored: tuple[jax.Array, jax.Array], planned: list[jax.Array], steps: jax.Array
) -> Batch:
    (images, labels), (rows, boxes) = stored, (array.swapaxes(0, 1)[steps] for array in planned)
    return Batch(images[rows], labels[rows], boxes)
