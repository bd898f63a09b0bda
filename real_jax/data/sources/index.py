"""What is known of each image, read once by all hosts together and then kept."""

from collections.abc import Callable, Sequence

import numpy as np
from etils import epath

from real_jax.data.dataset import digest
from real_jax.data.loading.workers import BUCKET_THREADS, in_order
from real_jax.data.sources.records import unreadable
from real_jax.support import archive, devices, files
from real_jax.support.errors import Damaged, UsageError
from real_jax.support.progress import log, progress

Scan = Callable[[str], Sequence[Sequence[int]]]  # From a file to a row for each image in it.

_FORMAT = 2  # An index of another format is made anew.
_MOST_FILES_A_JOB = 256
_FAULTS_NAMED = 10


def index_files(
    paths: list[str], scan: Scan, columns: int, cache: epath.Path, workers: int
) -> np.ndarray:
    """Returns the rows of all files in order, uint64 [images, columns]. All hosts must call it.

    Only files that are new or changed since `cache` was written are read.
    """
    if not devices.same_on_all_hosts("\n".join(paths)):
        raise UsageError("The hosts see different data files. Give all the same copy and path.")
    is_remote = any(map(files.is_remote, paths[:1]))
    own = [paths[i] for i in devices.uneven_share(np.arange(len(paths)))]
    own_stamps = np.fromiter(in_order(_stamp, own, BUCKET_THREADS if is_remote else 0), np.uint64)
    stamps = devices.concatenate_hosts(own_stamps)
    table = np.empty((0, 1 + columns), np.uint64)  # Each row starts with its file's stamp.
    stored = _load(cache)
    if devices.on_all_hosts(stored is not None) and stored is not None:
        table = stored
    if len(new := np.flatnonzero(~np.isin(stamps, table[:, 0]))):
        stamped = [(paths[i], int(stamps[i])) for i in devices.uneven_share(new)]
        threads = BUCKET_THREADS if is_remote and workers < 0 else workers
        rows, faults = _scan_files(stamped, scan, 1 + columns, threads)
        table = np.concatenate([table, devices.concatenate_hosts(rows)])
        table = table[np.argsort(table[:, 0], kind="stable")]
        if devices.is_leader():  # Also after faults, so that mending them costs no second pass.
            archive.save(cache, {"table": table}, {"format": _FORMAT})
        unnamed = [f"And {len(faults) - _FAULTS_NAMED} more."] * (len(faults) > _FAULTS_NAMED)
        devices.refuse_together("\n".join(faults[:_FAULTS_NAMED] + unnamed))
    end = table[:, 0].searchsorted(stamps, "right")
    counts = end - table[:, 0].searchsorted(stamps, "left")
    return table[np.repeat(end - counts.cumsum(), counts) + np.arange(counts.sum()), 1:]


def _load(cache: epath.Path) -> np.ndarray | None:
    if not cache.exists():
        return None
    try:
        arrays, description = archive.load(cache)
    except Damaged as error:
        log.warning(f"{error} The images are indexed again.")
        return None
    return arrays["table"] if description == {"format": _FORMAT} else None


def _stamp(path: str) -> int:
    try:
        return digest(files.stamp(path).encode(errors="surrogateescape"))
    except OSError as error:
        raise unreadable(path, error) from None


def _scan_files(
    stamped: list[tuple[str, int]], scan: Scan, width: int, workers: int
) -> tuple[np.ndarray, list[str]]:
    def scan_some(job: list[tuple[str, int]]) -> tuple[np.ndarray, list[str]]:
        rows, faults = [], []
        for path, stamp in job:
            try:
                rows += [(stamp, *row) for row in scan(path)]
            except UsageError as error:
                faults.append(str(error))
            except OSError as error:
                faults.append(str(unreadable(path, error)))
        return np.array(rows, np.uint64).reshape(-1, width), faults

    size = min(1 + len(stamped) // 1024, _MOST_FILES_A_JOB)
    jobs = [stamped[start : start + size] for start in range(0, len(stamped), size)]
    tables, all_faults = [np.empty((0, width), np.uint64)], []
    with progress("indexing", len(stamped), unit="file") as bar:
        for job, (rows, faults) in zip(jobs, in_order(scan_some, jobs, workers), strict=True):
            tables.append(rows)
            all_faults += faults
            bar.update(len(job))
    return np.concatenate(tables), all_faults
