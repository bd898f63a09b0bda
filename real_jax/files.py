"""Writing files whole, on a local disk or in a bucket."""

import json
import os
import pathlib
import uuid
from typing import Any

from etils import epath

from real_jax.errors import UsageError


def is_remote(path: epath.PathLike) -> bool:
    return "://" in str(path)


def locate(path: epath.PathLike) -> epath.Path:
    """A path that the user gave, as an absolute one that shows what is there now."""
    if not is_remote(path):
        return epath.Path(os.path.abspath(os.path.expanduser(path)))
    if not str(path).startswith("gs://"):
        raise UsageError(f"Cannot use {path}. Give a local folder, or a bucket as gs://NAME/PATH.")
    remote = epath.Path(path)
    try:
        # gcsfs keeps listings for good, and so would miss what another host wrote since.
        if hasattr(backend := remote._backend, "fs"):  # type: ignore[attr-defined]
            backend.fs(remote).invalidate_cache()
    except ImportError:
        raise UsageError(f"{path} needs an extra: pip install 'real_jax[gcs]'") from None
    return remote


def stamp(path: str) -> str:
    """Changes when the file does, and costs no read."""
    if is_remote(path):
        remote = epath.Path(path).stat()
        return f"{path} {remote.length} {remote.mtime}"
    status = os.stat(path)
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def write_whole(path: epath.PathLike, content: bytes) -> None:
    """A kill or a full disk leaves the old file or the new one."""
    path = epath.Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(path):  # An object appears only when its upload is complete.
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


def remove_partial_files(folder: epath.PathLike) -> None:
    """Removes what killed writes left in and below a local folder that no one is writing to."""
    for partial in pathlib.Path(folder).rglob(f".*.{'?' * 32}.partial"):
        partial.unlink()


def write_json(path: epath.PathLike, value: Any) -> None:
    write_whole(path, (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode())


def read_json(path: epath.PathLike) -> Any:
    return json.loads(epath.Path(path).read_bytes())
