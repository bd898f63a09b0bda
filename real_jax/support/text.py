"""Making users' text safe to show."""

import re

# Control characters, the marks that reorder a line, and the undecodable bytes of file names.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    r"""Returns the value as one line of text that cannot steer a terminal.

    >>> print(printable("café\x1b[2J"))
    café\x1b[2J
    """
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))
