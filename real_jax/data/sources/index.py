"""What is known of each image, read once by all hosts together and then kept."""

from collections.abc import Callable, Sequence

import numpy as np
import safetensors.numpy
from etils import epath

from real_jax.data.dataset import digest
from real_jax.data.loading.workers import in_order
from real_jax.support import devices, files
from real_jax.support.errors import UsageError
from real_jax.support.progress import progress

Scan = Callable[[str], Sequence[Sequence[int]]]  # From a file to a row for each image in it.

_MOST_FILES_A_JOB = 256
_FAULTS_NAMED = 10


def index_files(
    paths: list[str], scan: Scan, columns: int, cache: epath.Path, workers: int
) -> np.ndarray:
    """The rows of all files in order, uint64 [images, columns]. All hosts must call it.

    Only files that are new or changed since `cache` was written are read.
    """
    if not devices.same_on_all_hosts("\n".join(paths)):
        raise UsageError("The hosts see different data files. Give all the same copy and path.")
    shared = devices.uneven_share(np.arange(len(paths)))
    stamps = devices.concatenate_hosts(np.array([_stamp(paths[i]) for i in shared], np.uint64))
    table = np.empty((0, 1 + columns), np.uint64)  # Each row starts with its file's stamp.
    if devices.on_all_hosts(cache.exists()):
        table = safetensors.numpy.load(cache.read_bytes())["table"]
    if len(new := np.flatnonzero(~np.isin(stamps, table[:, 0]))):
        stamped = [(paths[i], int(stamps[i])) for i in devices.uneven_share(new)]
        rows, faults = _scan_files(stamped, scan, 1 + columns, workers)
        table = np.concatenate([table, devices.concatenate_hosts(rows)])
        table = table[np.argsort(table[:, 0], kind="stable")]
        if devices.is_leader():  # Also after faults, so that mending them costs no second pass.
            files.write_whole(cache, safetensors.numpy.save({"table": table}))
        unnamed = [f"And {len(faults) - _FAULTS_NAMED} more."] * (len(faults) > _FAULTS_NAMED)
        devices.refuse_together("\n".join(faults[:_FAULTS_NAMED] + unnamed))
    end = table[:, 0].searchsorted(stamps, "right")
    counts = end - table[:, 0].searchsorted(stamps, "left")
    return table[np.repeat(end - counts.cumsum(), counts) + np.arange(counts.sum()), 1:]


def _stamp(path: str) -> int:
    try:
        return digest(files.stamp(path).encode(errors="surrogateescape"))
    except OSError as error:
        raise UsageError(_unreadable(path, error)) from None


def _unreadable(path: str, error: OSError) -> str:
    return f"Cannot read {path}: {error.strerror or type(error).__name__}."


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
                faults.append(_unreadable(path, error))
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
