"""Working ahead on several threads, with results in order."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from real_jax.support import devices

Job = TypeVar("Job")
Result = TypeVar("Result")

BUCKET_THREADS = 64  # They mostly wait, so their number does not follow the cores.


def in_order(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int, ahead: int = 0
) -> Generator[Result, None, None]:
    """Yields `map(work, jobs)`, computed on threads. Close it if you stop early.

    Args:
        work: Is called on several threads at once.
        jobs: Is consumed only as far as the threads work ahead.
        workers: The number of threads, -1 for one a core, or 0 to work in the caller's thread.
        ahead: The number of jobs to work ahead, if more than two for each thread.

    >>> list(in_order(abs, [-1, -2, -3], workers=2))
    [1, 2, 3]
    """
    if workers == 0:
        yield from map(work, jobs)
        return
    threads = devices.usable_cores() if workers < 0 else workers
    pool = ThreadPoolExecutor(threads)
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > max(ahead, 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
