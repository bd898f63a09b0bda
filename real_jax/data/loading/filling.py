"""Sharing the decoding of batches among threads or processes."""

import contextlib
import itertools
import math
from collections.abc import Generator, Iterable, Iterator

import jax
import numpy as np

from real_jax.data.dataset import Split
from real_jax.data.loading.jobs import IMAGES_A_DRAW
from real_jax.data.loading.processes import Fill, Workers
from real_jax.data.loading.workers import BUCKET_THREADS, in_order
from real_jax.data.sources import staging
from real_jax.support import devices

_IMAGES_A_PROCESS_JOB = 4 * IMAGES_A_DRAW  # Each job costs the main process a round trip.
_BYTES_A_THREAD_JOB = 2**19
_FEWEST_IMAGES_FOR_PROCESSES = 4096  # Starting them takes about as long as decoding these.
_MOST_DEFAULT_PROCESSES = 48
_SMALL_RECORD_BYTES = 2**13

_Job = tuple[np.ndarray, np.ndarray, int]  # Requests, their batch, and their place in it.


def filled_batches(
    fill: Fill,
    batches: Iterable[np.ndarray],
    image_shape: tuple[int, ...],
    split: Split,
    num_images: float = math.inf,
) -> Generator[np.ndarray, None, None]:
    """Yields a uint8 array [n, *image_shape] for each batch of n requests, two batches ahead.

    Args:
        fill: Writes the images for a run of a batch's requests. Each run starts at a multiple
            of `IMAGES_A_DRAW`.
        batches: The requests of each batch, along the first axis.
        image_shape: The shape of what one request gives.
        split: The images that `fill` reads.
        num_images: The number of requests in all batches, if they end.
    """
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        return
    count, in_processes = _choose_workers(split, num_images)
    job_size = _IMAGES_A_PROCESS_JOB if in_processes else _images_a_thread_job(split, image_shape)

    with contextlib.ExitStack() as stack:
        workers = None
        if in_processes:
            workers = stack.enter_context(contextlib.closing(Workers(fill, count)))

        def jobs() -> Iterator[_Job]:
            for requests in itertools.chain([first], batches):
                shape = (len(requests), *image_shape)
                batch = workers.empty(shape) if workers else np.empty(shape, np.uint8)
                for start in range(0, len(requests), job_size):
                    yield requests[start : start + job_size], batch, start

        def work(job: _Job) -> np.ndarray | None:
            """Returns the batch with its last job."""
            requests, batch, start = job
            if workers:
                workers.fill(requests, batch, start)
            else:
                fill(requests, batch[start : start + job_size])
            return batch if start + job_size >= len(batch) else None

        ahead = 2 * math.ceil(len(first) / job_size)
        done = stack.enter_context(contextlib.closing(in_order(work, jobs(), count, ahead)))
        yield from (batch for batch in done if batch is not None)


def _images_a_thread_job(split: Split, image_shape: tuple[int, ...]) -> int:
    """Small images go in larger jobs, unless each of them waits for a request."""
    fitting = 0 if staging.reads_bucket(split) else _BYTES_A_THREAD_JOB // math.prod(image_shape)
    return IMAGES_A_DRAW * max(1, fitting // IMAGES_A_DRAW)


def _choose_workers(split: Split, num_images: float) -> tuple[int, bool]:
    """The number of workers, and whether they are processes.

    Threads hold the GIL for part of each image, which caps them at a few thousand a second.
    That starves accelerators, but is far more than a CPU can learn from.
    """
    is_long = num_images >= _FEWEST_IMAGES_FOR_PROCESSES
    if split.workers >= 0:
        return split.workers, is_long and split.workers > 0
    if staging.reads_bucket(split):
        return BUCKET_THREADS, False
    if is_long and jax.default_backend() != "cpu":
        return min(devices.usable_cores(), _MOST_DEFAULT_PROCESSES), True
    record, _ = split.read(0)
    size = len(record) if isinstance(record, bytes) else record.nbytes
    # Decoding a small image is mostly Python, so more threads would only fight over the GIL.
    return 1 if size < _SMALL_RECORD_BYTES else devices.usable_cores(), False
