"""The lock on a disk, and the claims in a bucket, which is fsspec's file system in memory."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from etils import epath
from fsspec.implementations.memory import MemoryFileSystem

from real_jax.experiment.workdir import locking
from real_jax.experiment.workdir.locking import locked
from real_jax.support.errors import UsageError


class Bucket(MemoryFileSystem):
    """Its clock advances by a second with each write."""

    cachable = False

    def __init__(self):
        super().__init__()
        self.store, self.pseudo_dirs, self.written_at = {}, [""], {}
        self.clock, self.is_reachable = itertools.count(1000), True

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("gs://"))

    def _open(self, path, mode="rb", **options):
        if not self.is_reachable:
            raise ConnectionError
        self.written_at[path] = next(self.clock)
        return super()._open(path, mode, **options)

    def info(self, path, **options):
        return super().info(path) | {"mtime": self.written_at.get(self._strip_protocol(path))}

    def glob(self, path):
        return [name.lstrip("/") for name in super().glob(path)]


@pytest.fixture
def bucket(monkeypatch):
    bucket = Bucket()
    monkeypatch.setattr(epath.gpath._GPath, "_backend", epath.backend.fsspec_backend)
    monkeypatch.setattr(epath.backend.fsspec_backend, "fs", lambda path: bucket)
    monkeypatch.setattr(locking, "_RENEWAL_SECONDS", 0.01)
    return bucket


WORKDIR = epath.Path("gs://bucket/run")


def test_only_the_lock_holder_removes_what_a_kill_left(tmp_path):
    leftover, own = tmp_path / f".results.json.{'0' * 32}.partial", tmp_path / ".notes.partial"
    with locked(epath.Path(tmp_path)):
        leftover.touch()
        own.touch()
        with pytest.raises(UsageError, match="Another run"), locked(epath.Path(tmp_path)):
            pass
        assert leftover.exists()
    with locked(epath.Path(tmp_path)):
        assert own.exists() and not leftover.exists()


def test_a_second_run_in_a_bucket_is_refused_until_the_first_has_ended(bucket):
    with locked(WORKDIR):
        (claim,) = bucket.store
        with pytest.raises(UsageError, match="Another run is using gs://"), locked(WORKDIR):
            pass
        assert list(bucket.store) == [claim]
    with locked(WORKDIR):
        assert claim not in bucket.store
    assert not bucket.store


def test_the_claim_of_a_killed_run_is_taken_over_only_once_it_has_expired(bucket, monkeypatch):
    monkeypatch.setattr(locking, "_EXPIRY_SECONDS", 10)
    (WORKDIR / ".claim-killed").write_bytes(b"")
    (killed_at,) = bucket.written_at.values()
    with locked(WORKDIR):
        assert next(bucket.clock) > killed_at + 10
        assert not (WORKDIR / ".claim-killed").exists()


def test_runs_that_start_together_never_overlap(bucket):
    start, inside = threading.Barrier(4), []

    def company(_):
        start.wait()
        try:
            with locked(WORKDIR):
                inside.append(None)
                time.sleep(0.05)
                count = len(inside)
                inside.pop()
                return count
        except UsageError:
            return 0

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(company, range(4))) <= 1


def test_a_run_that_cannot_renew_its_claim_ends_with_the_status_that_resumes(bucket, monkeypatch):
    statuses, ended = [], threading.Event()
    monkeypatch.setattr(os, "_exit", lambda status: (statuses.append(status), ended.set()))
    with locked(WORKDIR):
        assert not ended.wait(0.05)
        bucket.is_reachable = False
        monkeypatch.setattr(locking, "_GIVING_UP_SECONDS", 0.05)
        assert ended.wait(30)
    assert statuses[0] == 75
