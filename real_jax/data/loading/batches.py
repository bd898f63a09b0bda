"""What a training step is fed, and which images each step gets."""

import itertools
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import jax
import numpy as np

from real_jax.data.augment.crops import Crops, sample_boxes
from real_jax.support import devices


class Batch(NamedTuple):
    """This host's part of a step. Each array starts with [local devices, images a device].

    A batch may also hold several steps, as [local devices, steps, images a device].

    Attributes:
        images: uint8 [..., height, width, 3]; if `boxes` is None, [..., views, size, size, 3].
        labels: int32.
        boxes: [..., views, 4], which the step cuts out; None if the host has done so.
    """

    images: jax.Array
    labels: jax.Array
    boxes: jax.Array | None

    @property
    def steps_shape(self) -> tuple[int, ...]:
        """() for a single step, and (steps,) for several."""
        return self.labels.shape[1:-1]


Batches = Callable[[int], Generator[Batch, None, None]]  # From a step onwards, without end.


def steps_per_epoch(num_images: int, batch_size: int) -> int:
    return -(-num_images // batch_size)


def epoch_order(num_images: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """Image numbers, [steps, batch_size]. The last batch is filled up from the first."""
    order = np.random.default_rng([seed, epoch]).permutation(num_images)
    return np.resize(order, (steps_per_epoch(num_images, batch_size), batch_size))


def epochs_from(step: int, num_images: int, batch_size: int) -> Iterator[tuple[int, range]]:
    """Without end, each epoch and those of its steps that lie at or after `step`."""
    steps = steps_per_epoch(num_images, batch_size)
    for epoch in itertools.count(step // steps):
        yield epoch, range(max(0, step - epoch * steps), steps)


def plan_epoch(
    num_images: int, side: int, crops: Crops, batch_size: int, seed: int, epoch: int
) -> list[np.ndarray]:
    """This host's rows and boxes for square images, [local devices, images, steps, ...]."""
    rows = epoch_order(num_images, batch_size, seed, epoch)
    boxes = sample_boxes(
        np.random.default_rng([seed, epoch, 1]), np.full((rows.size, 2), side), crops
    )
    by_step = rows.astype(np.int32), boxes.reshape(*rows.shape, crops.views, 4)
    return [devices.host_share(array.swapaxes(0, 1)) for array in by_step]
