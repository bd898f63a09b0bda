"""Progress on stderr: a bar on a terminal, an occasional plain line elsewhere."""

import sys

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 30


class _Lines(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            print(self, file=sys.stderr, flush=True)


def progress(description: str, total: int, *, initial: int = 0, unit: str = "img") -> tqdm:
    """A context manager whose `update(n)` shows the rate and the time left."""
    if sys.stderr.isatty():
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


def say(message: str) -> None:
    """Prints a line without breaking a bar."""
    if sys.stderr.isatty():
        tqdm.write(message, file=sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)
