"""Keeping a second run out of a workdir, on a disk or in a bucket.

On a disk the system holds the lock, and frees it when its run dies. A bucket has no locks, so each
run writes a claim there and keeps renewing it. A bucket lists an object as soon as it is written,
so of two runs that start together, at least one sees the other's claim.
"""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
import jax
import numpy as np
from etils import epath

from real_jax.support import devices, files
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

_RENEWAL_SECONDS = 5.0
_GIVING_UP_SECONDS = 90.0  # A run that could not renew its claim for so long ends itself,
_EXPIRY_SECONDS = 120.0  # and a while later another may take over.


class _Taken(Exception):
    """A live run holds the workdir."""


@contextlib.contextmanager
def locked(workdir: epath.Path) -> Iterator[None]:
    """Holds the workdir for this run, or raises `UsageError` if another run has it.

    All hosts must call it, and must share the workdir.
    """
    devices.check_setup()
    with contextlib.ExitStack() as stack:
        complaint = ""
        try:
            files.locate(workdir).mkdir(parents=True, exist_ok=True)
            if devices.is_leader():
                stack.enter_context((_claimed if files.is_remote(workdir) else _flocked)(workdir))
        except (filelock.Timeout, _Taken):
            complaint = f"Another run is using {workdir}. Wait for it, or choose another --workdir."
        except OSError as error:
            complaint = f"Cannot use {workdir} as a workdir: {error.strerror or error}."
        devices.refuse_together(complaint)
        if jax.process_count() > 1:
            _check_shared(workdir)
        yield


@contextlib.contextmanager
def _flocked(workdir: epath.Path) -> Iterator[None]:
    with filelock.FileLock(workdir / ".lock", timeout=0):
        files.remove_partial_files(workdir)
        yield


@contextlib.contextmanager
def _claimed(workdir: epath.Path) -> Iterator[None]:
    claim = workdir / f".claim-{uuid.uuid4().hex}"
    try:
        with _renewing(claim):
            _outwait_other_claims(claim)
            yield
    finally:
        with contextlib.suppress(OSError):  # If it stays, it expires.
            claim.unlink()


@contextlib.contextmanager
def _renewing(claim: epath.Path) -> Iterator[None]:
    """Writes the claim, and keeps it fresh. If that fails for long, the process ends at once."""
    renewed_at, done = time.time(), threading.Event()  # The wall clock also counts a suspend.
    claim.write_bytes(b"")

    def is_overdue() -> bool:
        return time.time() - renewed_at > _GIVING_UP_SECONDS

    def renew() -> None:
        nonlocal renewed_at
        while not done.wait(_RENEWAL_SECONDS) and not is_overdue():
            started_at = time.time()
            with contextlib.suppress(Exception):  # Bucket clients raise many kinds.
                claim.write_bytes(b"")
                renewed_at = renewed_at if is_overdue() else started_at

    def watch() -> None:  # On its own thread, since a write can hang.
        while not done.wait(_RENEWAL_SECONDS / 5):
            if is_overdue():
                log.error(f"Lost contact with {claim.parent}. The same command resumes.")
                os._exit(os.EX_TEMPFAIL)  # Saving could overwrite the work of a successor.

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        renewer.join(_RENEWAL_SECONDS)


def _outwait_other_claims(own: epath.Path) -> None:
    """Returns once all others have expired or left. Only the bucket's clock is read."""
    first_seen: dict[str, int] = {}
    while others := [c for c in files.locate(own.parent).glob(".claim-*") if c.name != own.name]:
        for other in others:
            with contextlib.suppress(FileNotFoundError):
                renewed_at = other.stat().mtime
                if own.stat().mtime - renewed_at > _EXPIRY_SECONDS:
                    other.unlink()
                elif other.name not in first_seen:
                    log.info(f"waiting up to {_EXPIRY_SECONDS:.0f} s for an earlier run's claim")
                    first_seen[other.name] = renewed_at
                elif renewed_at != first_seen[other.name]:
                    raise _Taken
        time.sleep(_RENEWAL_SECONDS / 5)


def _check_shared(workdir: epath.Path) -> None:
    token = devices.from_all_hosts(np.frombuffer(uuid.uuid4().bytes, np.uint8))[0]
    marker = workdir / f".hosts-{token.tobytes().hex()}"
    if devices.is_leader():
        files.write_whole(marker, b"")
    devices.on_all_hosts(True)  # Waits for the leader.
    blind = np.flatnonzero(~devices.from_all_hosts(np.array(files.locate(marker).exists())))
    if devices.is_leader():
        marker.unlink()
    if len(blind):
        raise UsageError(
            f"Host {blind[0]} does not see what host 0 writes to the workdir. Give all hosts one "
            "--workdir, in a bucket or on a shared file system."
        )
