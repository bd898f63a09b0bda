"""A workdir: its format, and the keys that name its folders."""

import hashlib
import json
from typing import Any, Literal

FORMAT = 2
Edited = Literal["ask", "rerun", "reuse"]


def key_of(settings: Any) -> str:
    """Returns a short hash of plain JSON values."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]
