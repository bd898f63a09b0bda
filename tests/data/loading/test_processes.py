import contextlib
import functools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from real_jax.data.arrays import from_arrays
from real_jax.data.loading import jobs
from real_jax.data.loading.processes import Workers
from real_jax.models.preprocessing import Preprocessing

IMAGES = np.random.default_rng(0).integers(256, size=(6, 4, 4, 3), dtype=np.uint8)
FIT = functools.partial(
    jobs.fit_images, from_arrays(IMAGES, np.zeros(6)).train, Preprocessing(4, 4, (0,), (1,))
)

# It has no `if __name__ == "__main__"`, as users' scripts need none.
SCRIPT = """
import functools, os, signal, sys
import numpy as np
from real_jax.data.arrays import from_arrays
from real_jax.data.loading import jobs
from real_jax.data.loading.processes import Workers
from real_jax.data.sources import records
from real_jax.models.preprocessing import Preprocessing

split = from_arrays(np.full((1, 4, 4), 7, np.uint8), [0]).train
workers = Workers(functools.partial(jobs.fit_images, split, Preprocessing(4, 4, (0,), (1,))), 1)
workers.fill(np.array([0]), array := workers.empty((1, 4, 4, 3)), 0)
print(array.mean(), "jax" in sys.modules, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def workers():
    with contextlib.closing(Workers(FIT, 1)) as workers:
        yield workers


def process_of(workers):
    workers._idle.put(idle := workers._idle.get())
    return idle[0]


def test_memory_is_reused_only_when_no_view_of_it_is_left(workers):
    array = workers.empty((3, 4, 4, 3))
    workers.fill(np.array([5, 2]), array, 1)
    view, address = array[1:].reshape(2, -1), array.ctypes.data
    del array
    other = workers.empty((3, 4, 4, 3))
    assert other.ctypes.data != address
    workers.fill(np.arange(3), other, 0)
    np.testing.assert_array_equal(view, IMAGES[[5, 2]].reshape(2, -1))
    del view
    assert workers.empty((3, 4, 4, 3)).ctypes.data == address


def test_a_worker_outlasts_sigterm_and_its_death_is_reported(workers):
    fill = functools.partial(workers.fill, np.arange(6), array := workers.empty(IMAGES.shape), 0)
    fill()
    process = process_of(workers)
    assert os.getpgid(process.pid) != os.getpgrp()  # So Ctrl-C does not reach it.
    process.send_signal(signal.SIGTERM)
    array[:] = 0
    fill()
    np.testing.assert_array_equal(array, IMAGES)
    process.kill()
    with pytest.raises(RuntimeError, match="ended with status -9"):
        fill()


def test_closing_ends_the_processes(workers):
    process = process_of(workers)
    workers.close()
    assert process.returncode is not None


def test_workers_need_no_jax_and_no_main_guard_and_end_with_a_killed_parent(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    # The worker inherits the output pipe, so this returns only once it has ended too.
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("7.0 False\n", "")
