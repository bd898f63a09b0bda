"""Accuracies, in percent. One over no images is None."""

from typing import Any

import numpy as np


def top1(predictions: np.ndarray, labels: np.ndarray) -> float | None:
    return 100 * float(np.mean(predictions == labels)) if len(labels) else None


def score_phase(predictions: np.ndarray, labels: np.ndarray, seen: list[int]) -> dict[str, Any]:
    """Scores the classes so far; `seen` ends with this phase. The first phase counts as base."""

    def between(start: int, stop: int) -> float | None:
        rows = (start <= labels) & (labels < stop)
        return top1(predictions[rows], labels[rows])

    return {
        "num_classes": seen[-1],
        "num_images": len(labels),
        "top1": top1(predictions, labels),
        "base_top1": between(0, seen[0]),
        "new_top1": between(seen[0], seen[-1]),
        "top1_by_phase_learned": [between(*ends) for ends in zip([0, *seen], seen, strict=False)],
    }


def summarise(phases: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "average_top1": float(np.mean([phase["top1"] for phase in phases])),
        "last_top1": phases[-1]["top1"],
        "last_base_top1": phases[-1]["base_top1"],
        "last_new_top1": phases[-1]["new_top1"],
        "forgetting": forgetting(phases),
    }


def forgetting(phases: list[dict[str, Any]]) -> float | None:
    """How far each earlier phase's classes end below their best top-1, on average, in points."""
    drops = [
        max(later["top1_by_phase_learned"][index] for later in phases[index:-1]) - last
        for index, last in enumerate(phases[-1]["top1_by_phase_learned"][:-1])
        if last is not None
    ]
    return float(np.mean(drops)) if drops else None


def nearest_neighbour_top1(
    bank: np.ndarray, bank_labels: np.ndarray, queries: np.ndarray, labels: np.ndarray
) -> float:
    """The nearest 4% by cosine, at most 200, vote with weight exp(cosine / 0.1)."""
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
