"""Training batches that the host decodes as they are needed.

A batch depends on the seed and the step alone: not on workers, devices, hosts or restarts.
"""

import contextlib
import functools
import itertools
from collections.abc import Generator

import jax
import numpy as np

from real_jax import devices
from real_jax.data import loading
from real_jax.data.batches import Batch, Batches, epoch_order, epochs_from, plan_epoch
from real_jax.data.crops import Crops, sample_boxes
from real_jax.data.dataset import Split
from real_jax.data.decoding import Original
from real_jax.data.workers import IMAGES_A_JOB, in_order
from real_jax.preprocessing import Preprocessing


def fitted_batches(
    split: Split, preprocessing: Preprocessing, crops: Crops, batch_size: int, seed: int
) -> Batches:
    """The batches of `resident_batches`: images at the network's size, which the step crops."""

    def batches(start_step: int) -> Generator[Batch, None, None]:
        for epoch, steps in epochs_from(start_step, len(split), batch_size):
            rows, boxes = plan_epoch(len(split), preprocessing.size, crops, batch_size, seed, epoch)
            loaded = loading.load_batches(split, [rows[..., s] for s in steps], preprocessing)
            with contextlib.closing(loaded):
                for step, images in zip(steps, loaded, strict=True):
                    labels = split.labels[rows[..., step]]
                    yield devices.scatter(Batch(images, labels, boxes[:, :, step]))

    return batches


def cropped_batches(split: Split, side: int, crops: Crops, batch_size: int, seed: int) -> Batches:
    """Views that the host cuts from full-size images, with one decoding for all views."""
    places = devices.host_share(np.arange(batch_size))
    # Jobs are fixed runs of the global batch, each with its own draws. A host whose share ends
    # inside a job cuts the whole of it, and drops the rest.
    starts = range(places.min() // IMAGES_A_JOB * IMAGES_A_JOB, places.max() + 1, IMAGES_A_JOB)
    kept = slice(places.min() - starts[0], places.max() + 1 - starts[0])

    def cut(epoch: int, order: np.ndarray, job: int) -> np.ndarray:
        step, start = job // len(starts), starts[job % len(starts)]
        rng = np.random.default_rng([seed, epoch, 2, step, start])
        return cut_views(split, order[step, start : start + IMAGES_A_JOB], side, crops, rng)

    def batches(start_step: int) -> Generator[Batch, None, None]:
        for epoch, steps in epochs_from(start_step, len(split), batch_size):
            order = epoch_order(len(split), batch_size, seed, epoch)
            jobs = range(steps.start * len(starts), steps.stop * len(starts))
            work = functools.partial(cut, epoch, order)
            with contextlib.closing(in_order(work, jobs, split.workers, 2 * len(starts))) as done:
                for step in steps:
                    views = np.concatenate([*itertools.islice(done, len(starts))])[kept]
                    by_device = views.reshape(jax.local_device_count(), -1, *views.shape[1:])
                    labels = split.labels[order[step, places]]
                    yield devices.scatter(Batch(by_device, labels, None))

    return batches


def cut_views(
    split: Split, rows: np.ndarray, side: int, crops: Crops, rng: np.random.Generator
) -> np.ndarray:
    """uint8 [rows, views, side, side, 3]."""
    originals = [Original(*split.read(row)) for row in rows]
    boxes = sample_boxes(rng, np.array([original.size for original in originals]), crops)
    views = np.empty((len(rows), crops.views, side, side, 3), np.uint8)
    for original, its_boxes, its_views in zip(originals, boxes, views, strict=True):
        original.cut(its_boxes, its_views)
    return views
