"""Writing files whole, on a local disk or in a bucket."""

import json
import os
import uuid
from typing import Any

from etils import epath


def write_whole(path: epath.PathLike, content: bytes) -> None:
    """A kill or a full disk leaves the old file or the new one."""
    path = epath.Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if "://" in str(path):  # An object appears only when its upload is complete.
        path.write_bytes(content)
        return
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: epath.PathLike, value: Any) -> None:
    write_whole(path, (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode())


def read_json(path: epath.PathLike) -> Any:
    return json.loads(epath.Path(path).read_bytes())
