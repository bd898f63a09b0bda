"""Six overlapping classes of features, and a way to learn them in phases."""

import numpy as np

from real_jax.incremental.heads import Phase
from real_jax.models.buffer import random_buffer

_RNG = np.random.RandomState(0)
LABELS = np.repeat(np.arange(6), 40)
CENTRES = _RNG.normal(size=(6, 12))
FEATURES = (CENTRES[LABELS] + 0.6 * _RNG.normal(size=(240, 12))).astype(np.float32)
BUFFER = random_buffer(12, 64, seed=0)
ONE_HOT = np.eye(6)[LABELS]


def learn(head, classes_so_far, features=FEATURES, labels=LABELS, phases=None):
    """`phases` is each row's phase, which is by default its class's."""
    phases = np.searchsorted(classes_so_far, labels, side="right") if phases is None else phases
    memory = {}
    for number, count in enumerate(classes_so_far):
        memory = head.learn(
            memory, Phase(features[phases == number], labels[phases == number], count)
        )
    return memory


def solve(x, y, gamma):
    x = x.astype(float)
    return np.linalg.solve(x.T @ x + gamma * np.eye(x.shape[1]), x.T @ y)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
