"""Learning phase after phase, and scoring each."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from real_jax.incremental.heads import Head, Memory, Phase
from real_jax.support import devices

_ROWS_SCORED_AT_ONCE = 1024


class Labelled(NamedTuple):
    """Features [n, dim] and their labels [n], which count classes in learning order."""

    features: np.ndarray
    labels: np.ndarray

    def between(self, start: int, stop: int) -> "Labelled":
        rows = (start <= self.labels) & (self.labels < stop)
        return Labelled(self.features[rows], self.labels[rows])


def learn_phases(
    head: Head, memory: Memory, train: Labelled, seen: list[int], first: int = 0
) -> Iterator[Memory]:
    """The memory after each phase from `first` on. A phase sees only its own classes' rows."""
    for start, stop in list(zip([0, *seen], seen, strict=False))[first:]:
        memory = head.learn(memory, Phase(*train.between(start, stop), stop))
        yield memory


def predict(head: Head, memory: Memory, features: np.ndarray) -> np.ndarray:
    """The top-1 label of each row. Hosts share the rows, and each gets all labels."""
    size, hosts = min(_ROWS_SCORED_AT_ONCE, len(features)), jax.process_count()
    padded = np.arange(-(-len(features) // (size * hosts)) * size * hosts).clip(
        max=len(features) - 1
    )
    chunks = padded.reshape(hosts, -1, size)[jax.process_index()]
    labels = [np.asarray(head.scores(memory, features[rows])).argmax(axis=1) for rows in chunks]
    return devices.from_all_hosts(np.array(labels, np.int32)).ravel()[: len(features)]
