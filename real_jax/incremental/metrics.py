"""Accuracies, in percent. One that is not defined, such as over no images, is None."""

from typing import Any

import numpy as np

VERSION = 1  # Raise it when a figure changes, so that finished phases are scored anew.


def score_phase(
    scores: np.ndarray, labels: np.ndarray, classes_so_far: list[int]
) -> dict[str, Any]:
    """Returns the accuracies after a phase. The first phase's classes count as the base classes.

    Args:
        scores: Of the images of all classes so far, [n, classes]. A tie goes to the earlier class.
        labels: Their classes, [n].
        classes_so_far: The number of classes at the end of each phase, up to this one.
    """
    own = scores[np.arange(len(labels)), labels, None]
    is_earlier = np.arange(scores.shape[1]) < labels[:, None]
    ranks = np.where(is_earlier, scores >= own, scores > own).sum(axis=1)
    phases = np.searchsorted(classes_so_far, labels, side="right")
    totals = np.bincount(phases, minlength=len(classes_so_far))
    hits = np.bincount(phases[ranks == 0], minlength=len(classes_so_far))
    return {
        "num_classes": classes_so_far[-1],
        "num_images": len(labels),
        "top1": _percent(hits.sum(), len(labels)),
        "top5": _percent((ranks < 5).sum(), len(labels)) if classes_so_far[-1] > 5 else None,
        "base_top1": _percent(hits[0], totals[0]),
        "new_top1": _percent(hits[1:].sum(), totals[1:].sum()),
        "top1_by_phase_learned": list(map(_percent, hits.tolist(), totals.tolist())),
    }


def summarise(phases: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns a run's figures, from what `score_phase` gave for each of its phases."""
    top5 = [phase["top5"] for phase in phases]
    return {
        "average_top1": float(np.mean([phase["top1"] for phase in phases])),
        "first_top1": phases[0]["top1"],
        "last_top1": phases[-1]["top1"],
        "last_base_top1": phases[-1]["base_top1"],
        "last_new_top1": phases[-1]["new_top1"],
        "average_top5": None if None in top5 else float(np.mean(top5)),
        "last_top5": top5[-1],
        "forgetting": forgetting(phases),
        "accuracy_matrix": [phase["top1_by_phase_learned"] for phase in phases],
    }


def forgetting(phases: list[dict[str, Any]]) -> float | None:
    """Returns how many points each earlier phase's classes end below their best, on average."""
    drops = [
        max(later["top1_by_phase_learned"][index] for later in phases[index:-1]) - last
        for index, last in enumerate(phases[-1]["top1_by_phase_learned"][:-1])
        if last is not None
    ]
    return float(np.mean(drops)) if drops else None


def nearest_neighbour_top1(
    bank: np.ndarray, bank_labels: np.ndarray, queries: np.ndarray, labels: np.ndarray
) -> float:
    """Returns the top-1 of a vote of the nearest 4% (at most 200), with weights exp(10 cosine)."""
    bank, queries = (
        x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-12) for x in (bank, queries)
    )
    cosines = queries @ bank.T
    count = min(200, max(1, len(bank) // 25))
    nearest = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
    votes = np.zeros((len(queries), bank_labels.max() + 1))
    weights = np.exp(np.take_along_axis(cosines, nearest, axis=1) / 0.1)
    np.add.at(votes, (np.arange(len(queries))[:, None], bank_labels[nearest]), weights)
    return 100 * float(np.mean(votes.argmax(axis=1) == labels))


def _percent(hits: int, total: int) -> float | None:
    return 100 * float(hits / total) if total else None
