"""Training batches that the host decodes as they are needed.

A batch depends on the seed and the step alone: not on workers, devices, hosts or restarts.
"""

import contextlib
from collections.abc import Generator

import jax
import numpy as np

from real_jax.data.augment.crops import Crops, sample_boxes
from real_jax.data.dataset import Split
from real_jax.data.images.decoding import Original
from real_jax.data.loading import fitting
from real_jax.data.loading.batches import Batch, Batches, epoch_order, epochs_from, plan_epoch
from real_jax.data.loading.workers import IMAGES_A_JOB, in_order
from real_jax.models.preprocessing import Preprocessing
from real_jax.support import devices


def fitted_batches(
    split: Split, preprocessing: Preprocessing, crops: Crops, batch_size: int, seed: int
) -> Batches:
    """The batches of `resident_batches`: images at the network's size, which the step crops."""

    def batches(start_step: int) -> Generator[Batch, None, None]:
        for epoch, steps in epochs_from(start_step, len(split), batch_size):
            rows, boxes = plan_epoch(len(split), preprocessing.size, crops, batch_size, seed, epoch)
            loaded = fitting.load_batches(split, [rows[..., s] for s in steps], preprocessing)
            with contextlib.closing(loaded):
                for step, images in zip(steps, loaded, strict=True):
                    labels = split.labels[rows[..., step]]
                    yield Batch(*devices.scatter((images, labels, boxes[:, :, step])))

    return batches


def cropped_batches(split: Split, side: int, crops: Crops, batch_size: int, seed: int) -> Batches:
    """Views that the host cuts from full-size images, with one decoding for all views."""
    places = devices.host_share(np.arange(batch_size))
    # Jobs are fixed runs of the global batch, each with its own draws. A host whose share ends
    # inside a job cuts the whole of it, and drops the rest.
    starts = range(places.min() // IMAGES_A_JOB * IMAGES_A_JOB, places.max() + 1, IMAGES_A_JOB)
    kept = slice(places.min() - starts[0], places.max() + 1 - starts[0])
    shape = (len(starts), IMAGES_A_JOB, crops.views, side, side, 3)

    def epoch_batches(epoch: int, steps: range) -> Generator[Batch, None, None]:
        order = epoch_order(len(split), batch_size, seed, epoch)
        filling: dict[int, np.ndarray] = {}  # By step. Jobs write in place, so nothing is joined.

        def cut(job: int) -> None:
            step, part = divmod(job, len(starts))
            rows = order[step, starts[part] : starts[part] + IMAGES_A_JOB]
            views = filling.setdefault(step, np.empty(shape, np.uint8))[part, : len(rows)]
            rng = np.random.default_rng([seed, epoch, 2, step, starts[part]])
            _cut_views(split, rows, crops, rng, views)

        jobs = range(steps.start * len(starts), steps.stop * len(starts))
        with contextlib.closing(in_order(cut, jobs, split.workers, 2 * len(starts))) as done:
            for step in steps:
                for _ in starts:
                    next(done)
                views = filling.pop(step).reshape(-1, *shape[2:])[kept]
                by_device = views.reshape(jax.local_device_count(), -1, *shape[2:])
                yield Batch(*devices.scatter((by_device, split.labels[order[step, places]], None)))

    def batches(start_step: int) -> Generator[Batch, None, None]:
        for epoch, steps in epochs_from(start_step, len(split), batch_size):
            yield from epoch_batches(epoch, steps)

    return batches


def _cut_views(
    split: Split, rows: np.ndarray, crops: Crops, rng: np.random.Generator, views: np.ndarray
) -> None:
    """Fills `views`, [rows, views, side, side, 3]."""
    originals = [Original(*split.read(row)) for row in rows]
    boxes = sample_boxes(rng, np.array([original.size for original in originals]), crops)
    for original, its_boxes, its_views in zip(originals, boxes, views, strict=True):
        original.cut(its_boxes, its_views)
