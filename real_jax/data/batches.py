"""What a training step is fed, and which images each step gets."""

from collections.abc import Callable, Generator
from typing import NamedTuple

import jax
import numpy as np


class Batch(NamedTuple):
    """This host's part of a step. Each array starts with [local devices, images a device].

    Attributes:
        images: uint8 [..., height, width, 3]; if `boxes` is None, [..., views, size, size, 3].
        labels: int32.
        boxes: [..., views, 4], which the step cuts out; None if the host has done so.
    """

    images: jax.Array
    labels: jax.Array
    boxes: jax.Array | None


Batches = Callable[[int], Generator[Batch, None, None]]  # From a step onwards, without end.


def steps_per_epoch(num_images: int, batch_size: int) -> int:
    return -(-num_images // batch_size)


def epoch_order(num_images: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """Image numbers, [steps, batch_size]. The last batch is filled up from the first."""
    order = np.random.default_rng([seed, epoch]).permutation(num_images)
    return np.resize(order, (steps_per_epoch(num_images, batch_size), batch_size))
