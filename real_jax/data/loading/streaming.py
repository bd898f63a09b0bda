"""Training batches that the host decodes as they are needed.

A batch depends on the seed and the step alone: not on workers, devices, hosts or restarts.
"""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterator

import jax
import numpy as np

from real_jax.data.augment.crops import Crops
from real_jax.data.dataset import Split
from real_jax.data.loading import jobs
from real_jax.data.loading.batches import Batch, Batches, epoch_order, epochs_from, plan_epoch
from real_jax.data.loading.filling import filled_batches
from real_jax.data.loading.jobs import IMAGES_A_DRAW
from real_jax.data.sources import staging
from real_jax.models.preprocessing import Preprocessing
from real_jax.support import devices


def fitted_batches(
    split: Split, preprocessing: Preprocessing, crops: Crops, batch_size: int, seed: int
) -> Batches:
    """Returns the resident loader's batches: images at the network's size, which the step crops."""
    fit = functools.partial(jobs.fit_images, split, preprocessing)
    shape = (preprocessing.size, preprocessing.size, 3)

    def rows_and_boxes(start_step: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for epoch, steps in epochs_from(start_step, len(split), batch_size):
            rows, boxes = plan_epoch(len(split), preprocessing.size, crops, batch_size, seed, epoch)
            yield from ((rows[:, :, step], boxes[:, :, step]) for step in steps)

    def batches(start_step: int) -> Generator[Batch, None, None]:
        staging.stage(split)
        planned, ahead = itertools.tee(rows_and_boxes(start_step))
        filled = filled_batches(fit, (rows.ravel() for rows, _ in ahead), shape, split)
        with contextlib.closing(filled):
            for (rows, boxes), images in zip(planned, filled, strict=True):
                by_device = images.reshape(*rows.shape, *shape)
                yield Batch(*devices.scatter((by_device, split.labels[rows], boxes)))

    return batches


def cropped_batches(split: Split, side: int, crops: Crops, batch_size: int, seed: int) -> Batches:
    """Returns batches of views that the host cuts from the full-size images.

    A view's side is `crops.size`, or else the network's `side`.
    """
    cut = functools.partial(jobs.cut_views, split, crops, seed)
    shape = (crops.views, crops.size or side, crops.size or side, 3)
    # A host whose share ends inside a run of images with one generator cuts the whole run.
    own = devices.host_share(np.arange(batch_size))
    places = np.flatnonzero(np.isin(np.arange(batch_size) // IMAGES_A_DRAW, own // IMAGES_A_DRAW))
    kept = slice(own.min() - places[0], own.max() + 1 - places[0])

    def requests(start_step: int) -> Iterator[np.ndarray]:
        for epoch, steps in epochs_from(start_step, len(split), batch_size):
            order = epoch_order(len(split), batch_size, seed, epoch)
            for step in steps:
                yield np.stack(np.broadcast_arrays(order[step, places], epoch, step, places), 1)

    def batches(start_step: int) -> Generator[Batch, None, None]:
        staging.stage(split)
        planned, ahead = itertools.tee(requests(start_step))
        with contextlib.closing(filled_batches(cut, ahead, shape, split)) as filled:
            for batch, views in zip(planned, filled, strict=True):
                labels = split.labels[batch[kept, 0]].reshape(jax.local_device_count(), -1)
                by_device = views[kept].reshape(*labels.shape, *shape)
                yield Batch(*devices.scatter((by_device, labels, None)))

    return batches
