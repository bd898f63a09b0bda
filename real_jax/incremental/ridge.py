"""One phase of recursive least squares on expanded features, by the cheaper route.

Hosts share the sums, so all must make the same calls.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import jax
import numpy as np

from real_jax import analytic
from real_jax.support import devices

Expand = Callable[[np.ndarray], jax.Array]  # Features [n, dim] to rows [n, width].
_Chunk = tuple[Any, ...]  # Rows, targets and weights.

_ROWS_AT_ONCE = 8192
_PADDING_STEP = 128  # Few shapes compile few programs.


def mean_square_norm(expand: Expand, features: np.ndarray) -> float:
    parts = _parts(devices.uneven_share(features))
    total = sum(np.square(np.asarray(expand(part)), dtype=float).sum() for part in parts)
    return float(devices.from_all_hosts(np.array(total, float)).sum()) / len(features)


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
    width = _width(expand, features)
    if state is not None:
        state = analytic.grow(state, num_classes)
    if len(features) <= width:
        state = analytic.init(width, num_classes, gamma) if state is None else state
        return analytic.update(state, expand(features), targets)

    def by_statistics(products: Literal["float32", "float64"]) -> analytic.State:
        statistics = analytic.init_statistics(width, num_classes)
        chunks = _sharded_chunks if _is_worth_sharding(products) else _local_chunks
        for x, y, weights in chunks(expand, features, targets):
            statistics = analytic.accumulate(statistics, x, y, weights, products=products)
        if state is None:
            return analytic.to_state(statistics, gamma)
        return analytic.fold(state, statistics)

    try:
        return by_statistics("float32")
    except analytic.ConditioningError:
        return by_statistics("float64")


def class_sums(expand: Expand, features: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """XᵀY for one-hot Y, float64 [width, count]. Each host sums some of the classes."""
    present = np.unique(labels)
    own = devices.uneven_share(present)
    rows = np.flatnonzero(np.isin(labels, own))
    own_sums = np.zeros((len(own), _width(expand, features)))
    for part in _parts(rows):
        own_sums += (own[:, None] == labels[part]) @ np.asarray(expand(features[part]), float)
    sums = np.zeros((own_sums.shape[1], count))
    sums[:, present] = devices.concatenate_hosts(own_sums).T
    return sums


def _width(expand: Expand, features: np.ndarray) -> int:
    return expand(features[:1]).shape[1]


def _is_worth_sharding(products: str) -> bool:
    if jax.default_backend() == "cpu":  # One product already uses all of a host's cores.
        return jax.process_count() > 1
    return jax.device_count() > 1 and (products == "float32" or jax.default_backend() != "tpu")


def _local_chunks(expand: Expand, features: np.ndarray, targets: np.ndarray) -> Iterator[_Chunk]:
    for part, wanted in zip(_parts(features), _parts(targets), strict=True):
        yield expand(part), wanted, None


def _sharded_chunks(expand: Expand, features: np.ndarray, targets: np.ndarray) -> Iterator[_Chunk]:
    """Each device expands its own rows. The padding has weight 0."""
    count, step = len(features), _PADDING_STEP * jax.device_count()
    padded = np.arange(-(-count // step) * step)
    for places in _parts(padded, _ROWS_AT_ONCE * jax.device_count()):
        by_device = devices.host_share(places)
        rows, pieces = by_device.clip(max=count - 1), []
        for device, its_rows in zip(jax.local_devices(), rows, strict=True):
            with jax.default_device(device):
                pieces.append(expand(features[its_rows]))
        weights = (by_device < count).astype(np.float32)
        yield tuple(map(devices.global_rows, (pieces, [*targets[rows]], [*weights])))


def _parts(rows: np.ndarray, size: int = _ROWS_AT_ONCE) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
