"""Showing the package's log and its errors on stderr."""

import logging
import re
import sys

from tqdm import tqdm

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(message: str) -> None:
    """Prints a line without breaking a bar. Terminal escapes in users' names are spelled out."""
    text = _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], message)
    text = text.encode(errors="backslashreplace").decode()
    if sys.stderr.isatty():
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
