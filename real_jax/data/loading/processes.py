"""Worker processes that write pixels straight into arrays of the main process.

Handing over a new block of shared memory with each result, as grain's and PyTorch's loaders do,
has the main process map and free every page of it. Here the blocks are reused. They are parts of
one nameless file, so no kill can leave them behind, and /dev/shm's size does not limit them.

A worker imports neither JAX nor the user's script, and ends when its pipe is closed, as it is
when the main process dies.
"""

import collections
import contextlib
import functools
import io
import math
import mmap
import multiprocessing
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import traceback
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

Fill = Callable[[np.ndarray, np.ndarray], None]  # Takes n requests, and the n images to write.

# A scheduler may send SIGTERM to every process, and the main one needs batches until it has saved.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); "
    f"import {__name__} as module; module.serve()"
)


class _Block(NamedTuple):
    offset: int
    size: int


class Workers:
    """Processes that call `fill` on parts of the arrays from `empty`. Threads may share it."""

    def __init__(self, fill: Fill, count: int) -> None:
        self._file = _nameless_file()
        self._map = functools.cache(functools.partial(_map, self._file.fileno()))
        self._free: dict[int, list[_Block]] = collections.defaultdict(list)  # By size.
        self._block_of: dict[int, _Block] = {}  # By the id of its array.
        self._idle: queue.SimpleQueue[tuple[subprocess.Popen[bytes], Connection]]
        self._idle = queue.SimpleQueue()
        pickled, descriptors = self._share(fill)
        for _ in range(count):
            self._idle.put(_start(self._file.fileno(), descriptors, pickled))

    def empty(self, shape: tuple[int, ...]) -> np.ndarray:
        """Returns a uint8 array. Its memory is reused once nothing, not even JAX, refers to it."""
        free = self._free[math.prod(shape)]
        block = free.pop() if free else self._allocate(math.prod(shape))
        array = np.ndarray(shape, np.uint8, self._map(block))
        weakref.finalize(array, free.append, block)
        self._block_of[id(array)] = block
        return array

    def fill(self, requests: np.ndarray, array: np.ndarray, start: int) -> None:
        """Has an idle worker write the requested images into `array[start:]`, and waits for it."""
        process, pipe = self._idle.get()
        try:
            pipe.send((requests, self._block_of[id(array)], array.shape, start))
            error = pipe.recv()
        except (EOFError, OSError):
            error = RuntimeError(
                f"A worker process of the loader ended with status {process.wait()}. "
                "If memory ran out, lower data.workers."
            )
        finally:
            self._idle.put((process, pipe))
        if error:
            raise error

    def close(self) -> None:
        """Ends the processes. No call of `fill` may be in progress, and arrays stay valid."""
        while not self._idle.empty():
            process, pipe = self._idle.get()
            process.kill()
            process.wait()
            pipe.close()
        self._file.close()

    def _allocate(self, size: int) -> _Block:
        end = os.fstat(self._file.fileno()).st_size
        block = _Block(end + -end % mmap.ALLOCATIONGRANULARITY, size)
        self._file.truncate(block.offset + size)
        return block

    def _share(self, fill: Fill) -> tuple[list[_Block], list[int]]:
        """Pickles `fill` into blocks, so that all workers share its arrays and its open files."""
        descriptors: list[int] = []
        buffers: list[pickle.PickleBuffer] = []

        def inherit(file: io.FileIO) -> Any:
            descriptors.append(file.fileno())
            return io.FileIO, (file.fileno(),)

        pickler = pickle.Pickler(stream := io.BytesIO(), 5, buffer_callback=buffers.append)
        pickler.dispatch_table = {io.FileIO: inherit}
        pickler.dump(fill)
        blocks = []
        for content in (stream.getbuffer(), *(buffer.raw() for buffer in buffers)):
            blocks.append(self._allocate(len(content)))
            _map(self._file.fileno(), blocks[-1])[:] = content
        return blocks, descriptors


def serve() -> None:
    """Does a worker's work, until the main process closes the pipe."""
    pipe, descriptor = Connection(int(sys.argv[1])), int(sys.argv[2])
    mapped = functools.cache(functools.partial(_map, descriptor))
    with contextlib.suppress(EOFError, ConnectionError):
        pickled, *buffers = map(mapped, pipe.recv())
        fill = pickle.loads(pickled, buffers=buffers)
        while True:
            requests, block, shape, start = pipe.recv()
            try:
                fill(requests, np.ndarray(shape, np.uint8, mapped(block))[start:][: len(requests)])
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                pipe.send(error)
            else:
                pipe.send(None)


def _start(
    shared: int, inherited: list[int], pickled: list[_Block]
) -> tuple[subprocess.Popen[bytes], Any]:
    ours, theirs = multiprocessing.Pipe()
    ours.send(pickled)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), str(shared)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno(), shared, *inherited],
            process_group=0,  # Ctrl-C is for the main process.
        )
    return process, ours


def _nameless_file() -> Any:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("real_jax"), "r+b")
    return tempfile.TemporaryFile()


def _map(descriptor: int, block: _Block) -> Any:
    return mmap.mmap(descriptor, block.size, offset=block.offset) if block.size else bytearray()
