"""From labelled features to scores, in float64, so that order and grouping leave no trace."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence

import jax
import numpy as np

from real_jax import analytic
from real_jax.incremental.calibration import calibrate
from real_jax.models import buffer as buffers

DEFAULT_WIDTH = 4096
NO_CLASS = -1  # The label of a row that counts in XᵀX alone.

_ROWS_AT_ONCE = 1024


def regroup(
    statistics: analytic.Statistics, classes: Sequence[Hashable], wanted: Sequence[Hashable]
) -> analytic.Statistics:
    """With a column for each of `wanted`, in its order, in place of one for each of `classes`."""
    padded = analytic.grow(statistics, len(classes) + 1)  # NO_CLASS picks this column of zeros.
    columns = places(wanted, classes)
    return dataclasses.replace(
        statistics, cross=padded.cross[:, columns], counts=padded.counts[columns]
    )


def places(names: Sequence[Hashable], classes: Sequence[Hashable]) -> np.ndarray:
    """Each name's place in `classes`, or NO_CLASS."""
    place = {name: index for index, name in enumerate(classes)}
    return np.array([place.get(name, NO_CLASS) for name in names], np.int32)


def accumulate(
    statistics: analytic.Statistics, buffer: np.ndarray, features: np.ndarray, labels: np.ndarray
) -> analytic.Statistics:
    for rows in _chunks(len(features)):
        targets = labels[rows, None] == np.arange(statistics.num_classes)
        expanded = _expand(features[rows], buffer)
        statistics = analytic.accumulate(statistics, expanded, targets, products="float64")
    return statistics


def solve(statistics: analytic.Statistics, gamma: float | None) -> np.ndarray:
    """Calibrated weights, with which rows score 1 for their own class, on average over classes.

    A gamma of None is the mean squared norm of the rows.
    """
    if not statistics.cross.any():
        return np.zeros_like(statistics.cross)
    gamma = analytic.mean_square_norm(statistics) if gamma is None else gamma
    weights = calibrate(analytic.solve(statistics, gamma), statistics.cross)
    return weights / np.mean((weights * statistics.cross).sum(axis=0) / statistics.counts)


def scores(weights: np.ndarray, buffer: np.ndarray, features: np.ndarray) -> np.ndarray:
    """[n, classes]."""
    parts = [_expand(features[rows], buffer) @ weights for rows in _chunks(len(features))]
    return np.concatenate(parts)


def _expand(features: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        return np.asarray(_compiled_expand(features.astype(float), buffer.astype(float)))


_compiled_expand = jax.jit(buffers.expand)


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE))
