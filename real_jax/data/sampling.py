"""Choosing among a class's images: to hold out, to keep, and to bring back in later phases.

Each choice goes by the images' digests. So it depends on no seed, file name or other class.
"""

import numpy as np

from real_jax.data.dataset import Split


def hold_out(split: Split, share: float) -> tuple[Split, Split]:
    """Returns the images to train on, and a share of each class to score. Copies stay together."""
    held = np.zeros(len(split), bool)
    by_label = np.argsort(split.labels, kind="stable")
    for rows in np.split(by_label, np.flatnonzero(np.diff(split.labels[by_label])) + 1):
        digests = np.sort(split.digests[rows])
        copies_of_first = int(digests.searchsorted(digests[0], "right"))
        count = min(max(copies_of_first, round(share * len(rows))), len(rows) - 1)
        held[rows] = split.digests[rows] < digests[count]
    return split.take(~held), split.take(held)


def keep_at_most(split: Split, counts: np.ndarray) -> Split:
    """Returns `counts[label]` images of each class. A smaller count keeps a subset of a larger."""
    return split.take(_ranks_in_class(split) < counts[split.labels])


def long_tail(counts: np.ndarray, imbalance: float, ranks: np.ndarray) -> np.ndarray:
    """Returns the counts, cut exponentially: whole at rank 0, to 1/`imbalance` at the last rank.

    >>> long_tail(np.full(3, 500), 100, np.arange(3)).tolist()
    [500, 50, 5]
    """
    kept = counts / imbalance ** (ranks / max(1, len(counts) - 1))
    return np.maximum(1, (kept + 1e-9).astype(int))


def arrival_phases(split: Split, first_phases: np.ndarray, recurring: float) -> np.ndarray:
    """Returns the phase in which each image is learned.

    That is its class's entry in `first_phases`, except for a share `recurring` of each class,
    which is scattered over all later phases. At least one image comes in the first.
    """
    counts = np.bincount(split.labels)[split.labels]
    first = first_phases[split.labels]
    phases_left = first_phases.max() - first
    is_late = _ranks_in_class(split) >= np.maximum(1, counts - np.round(recurring * counts))
    delays = 1 + (split.digests % np.maximum(1, phases_left).astype(np.uint64)).astype(int)
    return np.where(is_late & (phases_left > 0), first + delays, first)


def _ranks_in_class(split: Split) -> np.ndarray:
    order = np.lexsort((split.digests, split.labels))
    labels, ranks = split.labels[order], np.empty(len(split), int)
    ranks[order] = np.arange(len(split)) - labels.searchsorted(labels)
    return ranks
