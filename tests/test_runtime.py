import subprocess
import sys
from unittest.mock import Mock

import pytest

from real_jax import runtime

PHASES = """
import resource
import numpy as np
from real_jax import runtime
from real_jax.incremental.heads import Phase, Ridge

runtime.keep_freed_memory()
head, memory = Ridge(np.eye(8, 4096, dtype=np.float32)), {}
with runtime.returning_freed_memory():
    for label, rows in enumerate(np.random.default_rng(0).random((10, 16, 8), np.float32)):
        memory = head.learn(memory, Phase(rows, np.full(16, label), label + 1))
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The settings are glibc's.")
def test_memory_does_not_grow_by_a_state_each_phase():
    printed = subprocess.check_output([sys.executable, "-c", PHASES], text=True)
    megabytes = [int(line) for line in printed.split()]
    assert (megabytes[9] - megabytes[2]) / 7 < 35  # A state takes about 80.


def test_the_cpu_stays_at_hand_beside_a_chosen_accelerator(monkeypatch):
    settings = {"jax_platforms": "tpu", "jax_num_cpu_devices": 1}
    monkeypatch.setattr(runtime.jax, "config", Mock(values=settings, update=settings.__setitem__))
    monkeypatch.setenv("XLA_FLAGS", "")
    for _ in range(2):
        runtime.use_cpu_cores(8)
        assert settings["jax_platforms"] == "tpu,cpu"
