"""One phase of recursive least squares on expanded features, by the cheaper route.

Each host passes its own rows and gets the result for all, so all must make the same calls.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from real_jax import analytic
from real_jax.incremental.padding import map_rows, pad, padded_length
from real_jax.support import devices

Expand = Callable[[np.ndarray], jax.Array]  # Features [n, dim] to rows [n, width].
Penalty = Callable[[float, int, int], float]  # The rows' mean squared norm, number and width to γ.
_Chunk = tuple[Any, ...]  # Rows, targets and weights.

_ROWS_AT_ONCE = 8192


class Fit(NamedTuple):
    """The result of a phase.

    Attributes:
        state: Over all phases so far. Columns of zeros pad its classes to one of few numbers.
        weights: Its weights without that padding, [width, classes].
        cross: XᵀY of this phase alone, [width, classes].
    """

    state: analytic.State
    weights: np.ndarray
    cross: np.ndarray


def learn(
    state: analytic.State | None,
    expand: Expand,
    features: np.ndarray,
    targets: np.ndarray,
    *,
    num_classes: int,
    penalty: Penalty,
) -> Fit:
    """Learns these rows, whose targets may be labels. A state of None starts with `penalty`."""
    columns = padded_length(num_classes)
    if state is not None and state.num_classes < columns:
        state = analytic.grow(state, columns)
    if targets.ndim == 2:
        targets = pad(targets, columns, axis=1)
    width = expand(pad(features[:1])).shape[1] if state is None else state.dim
    count = int(devices.from_all_hosts(np.array(len(features))).sum())

    def by_woodbury() -> tuple[analytic.State, np.ndarray]:
        x = map_rows(expand, devices.concatenate_hosts(features))
        y = devices.concatenate_hosts(targets)
        y = (y if y.ndim == 2 else y[:, None] == np.arange(columns)).astype(np.float32)
        start = state
        if start is None:
            square_norm = float(np.einsum("ij,ij", x, x, dtype=float)) / count
            start = analytic.init(width, columns, penalty(square_norm, count, width))
        return analytic.update(start, x, y), x.T @ y

    def by_statistics(products: Literal["float32", "float64"]) -> tuple[analytic.State, np.ndarray]:
        statistics = analytic.init_statistics(width, columns)
        chunks = _sharded_chunks if _is_worth_sharding(products) else _local_chunks
        for x, y, weights in chunks(expand, features, targets):
            statistics = analytic.accumulate(statistics, x, y, weights, products=products)
        if state is not None:
            return analytic.fold(state, statistics), statistics.cross
        gamma = penalty(analytic.mean_square_norm(statistics), count, width)
        return analytic.to_state(statistics, gamma), statistics.cross

    if count <= width:
        learned, cross = by_woodbury()
    else:
        try:
            learned, cross = by_statistics("float32")
        except analytic.ConditioningError:
            learned, cross = by_statistics("float64")
    return Fit(learned, np.asarray(learned.weights)[:, :num_classes], cross[:, :num_classes])


def _is_worth_sharding(products: str) -> bool:
    if jax.default_backend() == "cpu":  # One product already uses all of a host's cores.
        return jax.process_count() > 1
    return jax.device_count() > 1 and (products == "float32" or jax.default_backend() != "tpu")


def _local_chunks(expand: Expand, features: np.ndarray, targets: np.ndarray) -> Iterator[_Chunk]:
    """Every host multiplies all rows."""
    features, targets = devices.concatenate_hosts(features), devices.concatenate_hosts(targets)
    for start in range(0, len(features), _ROWS_AT_ONCE):
        length = padded_length(min(_ROWS_AT_ONCE, len(features) - start))
        part, wanted, weights = _padded_part(features, targets, start, length)
        yield expand(part), wanted, weights


def _sharded_chunks(expand: Expand, features: np.ndarray, targets: np.ndarray) -> Iterator[_Chunk]:
    """Each device expands and multiplies some of its host's rows."""
    most, count = (
        int(devices.from_all_hosts(np.array(len(features))).max()),
        jax.local_device_count(),
    )
    for start in range(0, most, _ROWS_AT_ONCE * count):
        length = count * padded_length(min(_ROWS_AT_ONCE, -(-(most - start) // count)))
        parts, wanted, weights = (
            np.split(array, count) for array in _padded_part(features, targets, start, length)
        )
        rows = []
        for device, part in zip(jax.local_devices(), parts, strict=True):
            with jax.default_device(device):
                rows.append(expand(part))
        yield devices.global_rows(rows), devices.global_rows(wanted), devices.global_rows(weights)


def _padded_part(features: np.ndarray, targets: np.ndarray, start: int, length: int) -> _Chunk:
    """Features, targets and weights of `length` rows. Those past the end have weight 0."""
    part, wanted = features[start : start + length], targets[start : start + length]
    return pad(part, length), pad(wanted, length), pad(np.ones(len(part), np.float32), length)
