"""Writing files whole, on a local disk or in a bucket."""

import contextlib
import json
import os
import pathlib
import shutil
import uuid
import zlib
from typing import Any

from etils import epath

from real_jax.support.errors import Damaged, UsageError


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


def write_whole(path: epath.PathLike, *pieces: bytes) -> None:
    """Writes the pieces as one file. A kill or a full disk leaves the old file or the new one.

    The new file has the permissions of the old.
    """
    path = epath.Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(path):  # An object appears only when its upload is complete.
        path.write_bytes(b"".join(pieces))
        return
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            _copy_permissions(path, partial)  # Before there is any content to protect.
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
        _sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(source: epath.Path, target: epath.Path) -> None:
    if source.exists():
        status = os.stat(source)
        for owner in (-1, status.st_uid) if os.name == "posix" else ():
            with contextlib.suppress(PermissionError):
                os.chown(target, owner, status.st_gid)
        shutil.copymode(source, target)


def _sync_folder(folder: epath.Path) -> None:
    """Makes a rename in it outlast a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_partial_files(folder: epath.PathLike) -> None:
    """Removes what killed writes left in and below a local folder that no one is writing to."""
    for partial in pathlib.Path(folder).rglob(f".*.{'?' * 32}.partial"):
        partial.unlink()


def with_checksum(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the record as `write_json` stores it, with a checksum of its other values."""
    values = json.loads(json.dumps({k: v for k, v in record.items() if k != "checksum"}))
    return {**values, "checksum": f"{zlib.crc32(json.dumps(values, sort_keys=True).encode()):08x}"}


def write_json(path: epath.PathLike, value: Any) -> None:
    """Writes a value as JSON. A dict gets a checksum."""
    stored = with_checksum(value) if isinstance(value, dict) else value
    text = json.dumps(stored, indent=1, ensure_ascii=False) + "\n"
    write_whole(path, text.encode(errors="backslashreplace"))  # File names need not be valid text.


def read_json(path: epath.PathLike) -> Any:
    """Reads what `write_json` wrote, and raises `Damaged` if it has changed since."""
    try:
        value = json.loads(epath.Path(path).read_bytes())
    except ValueError as error:
        raise Damaged(f"{path} is damaged ({error}).") from error
    is_checked = isinstance(value, dict) and "checksum" in value  # Format 1 had no checksums.
    if is_checked and value["checksum"] != with_checksum(value)["checksum"]:
        raise Damaged(f"{path} is damaged: its checksum does not match.")
    return value
