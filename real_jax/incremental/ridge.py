"""One phase of recursive least squares on expanded features, by the cheaper route."""

import functools
from collections.abc import Callable, Iterator
from typing import Literal

import jax
import numpy as np

from real_jax import analytic

Expand = Callable[[np.ndarray], jax.Array]  # Features [n, dim] to rows [n, width].

_ROWS_AT_ONCE = 8192


def mean_square_norm(expand: Expand, features: np.ndarray) -> float:
    squares = (np.square(np.asarray(expand(part)), dtype=float).sum() for part in _parts(features))
    return sum(squares) / len(features)


def learn(
    state: analytic.State | None,
    expand: Expand,
    features: np.ndarray,
    targets: np.ndarray,
    *,
    num_classes: int,
    gamma: float,
) -> analytic.State:
    """The state after these rows; None starts one with `gamma`. Targets may be labels."""
    width = expand(features[:1]).shape[1]
    if state is not None:
        state = analytic.grow(state, num_classes)
    if len(features) <= width:
        state = analytic.init(width, num_classes, gamma) if state is None else state
        return analytic.update(state, expand(features), targets)

    def by_statistics(products: Literal["float32", "float64"]) -> analytic.State:
        statistics = analytic.init_statistics(width, num_classes)
        for part, wanted in zip(_parts(features), _parts(targets), strict=True):
            statistics = analytic.accumulate(statistics, expand(part), wanted, products=products)
        if state is None:
            return analytic.to_state(statistics, gamma)
        return analytic.fold(state, statistics)

    try:
        return by_statistics("float32")
    except analytic.ConditioningError:
        return by_statistics("float64")


def class_sums(expand: Expand, features: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """XᵀY for one-hot Y, float64 [width, count]."""
    sums = (
        np.asarray(expand(part), float).T @ (wanted[:, None] == np.arange(count))
        for part, wanted in zip(_parts(features), _parts(labels), strict=True)
    )
    return functools.reduce(np.add, sums)


def _parts(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
