"""Showing the package's log and its errors on stderr."""

import logging
import sys

from real_jax.support.text import printable


def show(message: str) -> None:
    """Prints a message without breaking a progress bar, and with terminal escapes spelled out."""
    text = "\n".join(map(printable, message.split("\n")))
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(text, file=sys.stderr)
    else:
        print(text, file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        show(record.getMessage())


_HANDLER = _Handler()


def show_log() -> None:
    """Sends the package's log to stderr, from INFO up."""
    log = logging.getLogger("real_jax")
    log.setLevel(logging.INFO)
    log.addHandler(_HANDLER)
    log.propagate = False  # Some of our dependencies give the root logger a handler.
