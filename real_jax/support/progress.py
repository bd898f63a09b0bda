"""The package's logger, and progress: a bar on a terminal, an occasional log line elsewhere."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger("real_jax")

_SECONDS_BETWEEN_LINES = 30


class _Lines(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            log.info(str(self))


def progress(description: str, total: int, *, initial: int = 0, unit: str = "img") -> tqdm:
    """Returns a context manager whose `update(n)` shows the rate and the time left.

    It shows nothing unless the logger is enabled for INFO.
    """
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        return tqdm(desc=description, total=total, initial=initial, unit=unit, leave=False)
    return _Lines(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        leave=False,
        ncols=0,
        delay=_SECONDS_BETWEEN_LINES,
        mininterval=_SECONDS_BETWEEN_LINES,
        maxinterval=float("inf"),
    )
