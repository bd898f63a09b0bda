"""Reading ahead on several threads, with results in order.

Threads, since the decoders release the GIL, and no signal or kill can orphan one.
"""

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from real_jax.support import devices

Job = TypeVar("Job")
Result = TypeVar("Result")

IMAGES_A_JOB = 16  # Enough to hide the cost of handing a job to a thread.


def in_order(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int, ahead: int = 0
) -> Generator[Result, None, None]:
    """`map(work, jobs)` on `workers` threads, or one a core if -1, `ahead` jobs ahead or more."""
    if workers == 0 or len(jobs) <= 1:
        yield from map(work, jobs)
        return
    import grain  # Slow to import.

    threads = devices.usable_cores() if workers < 0 else workers
    options = grain.ReadOptions(threads, prefetch_buffer_size=max(ahead, 2 * threads))
    numbered = grain.MapDataset.range(len(jobs)).map(lambda number: work(jobs[number]))
    with contextlib.closing(iter(numbered.to_iter_dataset(options, allow_nones=True))) as results:
        yield from results
