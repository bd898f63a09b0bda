"""Copying the images that training reads each epoch from a bucket to this host's disk.

The copies are one nameless temporary file, so they cannot go stale or outlive the process.
"""

import contextlib
import shutil
import tempfile
import threading

import numpy as np

from real_jax.data.dataset import Split
from real_jax.data.loading.workers import BUCKET_THREADS, in_order
from real_jax.data.sources.records import InBucket
from real_jax.support.progress import log, progress

_SPARE_BYTES = 2**32  # Left free for checkpoints and for others.


def reads_bucket(split: Split) -> bool:
    """Returns whether any of the split's images has to be fetched from a bucket."""
    return len(_without_copy(split)) > 0


def stage(split: Split) -> None:
    """Copies those of the split's images that lie only in a bucket, as far as there is room."""
    records, wanted = split.records, _without_copy(split)
    if not (isinstance(records, InBucket) and len(wanted)):
        return
    copies = records.copies = records.copies or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    folder, appending = tempfile.gettempdir(), threading.Lock()

    def copy(piece: np.ndarray) -> int:
        for index, content in zip(piece, records.remote.read_piece(piece), strict=True):
            with appending:
                offset = copies.tell()
                if shutil.disk_usage(folder).free < _SPARE_BYTES + len(content):
                    return 0
                if copies.write(content) == len(content):
                    records.spans[index] = offset, len(content)
        return len(piece)

    copied = in_order(copy, records.remote.pieces(wanted), BUCKET_THREADS)
    with contextlib.closing(copied), progress("copying from the bucket", len(wanted)) as bar:
        while count := next(copied, 0):
            bar.update(count)
    if left := len(_without_copy(split)):
        log.warning(
            f"{folder} has no room for {left:,} of the {len(split):,} images, so each epoch "
            "fetches those from the bucket. Set TMPDIR to a folder on a larger disk."
        )


def _without_copy(split: Split) -> np.ndarray:
    if not isinstance(split.records, InBucket):
        return split.indices[:0]
    return np.unique(split.indices[split.records.spans[split.indices, 1] == 0])
