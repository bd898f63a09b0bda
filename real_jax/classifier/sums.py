"""XᵀX and XᵀY, which are all that ridge regression needs of its rows.

The kernel's `accumulate` centres its rows, which rounds. These sums multiply the rows as they
are, so rows on a grid give exact sums, in any order and on any machine.
"""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import blas, lapack

from real_jax import analytic

NO_COLUMN = -1  # The label of a row that counts in XᵀX alone.

_ROWS_AT_ONCE = 1024
_MOST_ROWS_ONE_BY_ONE = 8  # Up to here, that is faster than a full matrix product.

Chunk = tuple[np.ndarray, np.ndarray, np.ndarray]  # Rows [n, width], labels [n], weights [n].


@dataclasses.dataclass(frozen=True)
class Sums:
    """Weighted sums over rows, in float64.

    Attributes:
        gram: The lower triangle of XᵀX, row after row.
        cross: The sum of each label's rows, [width, columns].
        counts: The weight of each label's rows, [columns].
        total: The weight of all rows.
    """

    gram: np.ndarray
    cross: np.ndarray
    counts: np.ndarray
    total: float

    @classmethod
    def empty(cls, width: int) -> "Sums":
        """Returns the sums of no rows."""
        return cls(np.zeros(width * (width + 1) // 2), np.zeros((width, 0)), np.zeros(0), 0.0)

    @property
    def width(self) -> int:
        return len(self.cross)

    @property
    def squares(self) -> np.ndarray:
        """The diagonal of XᵀX."""
        return self.gram[np.cumsum(np.arange(1, self.width + 1)) - 1]


def chunks(count: int) -> Iterator[slice]:
    """Splits `count` rows into pieces that take little memory at any usual width."""
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE))


def add(sums: Sums, parts: Iterable[Chunk], sign: int = 1) -> Sums:
    """Returns the sums with these rows added, or with them taken out if `sign` is -1."""
    gram, cross, counts, total = sums.gram.copy(), sums.cross.copy(), sums.counts.copy(), sums.total
    products = None
    for rows, labels, weights in parts:
        scaled = rows * np.sqrt(weights)[:, None]
        if len(rows) <= _MOST_ROWS_ONE_BY_ONE:
            for row in scaled:
                gram = blas.dspr(sums.width, sign, row, gram, overwrite_ap=True)
        else:
            products = blas.dsyrk(sign, scaled.T, 1.0, products, overwrite_c=True)
        columns = np.unique(labels[labels != NO_COLUMN])
        targets = sign * weights[:, None] * (labels[:, None] == columns)
        cross[:, columns] += rows.T @ targets
        counts[columns] += targets.sum(axis=0)
        total += sign * float(weights.sum())
    if products is not None:
        gram += lapack.dtrttp(products)[0]
    return Sums(gram, cross, counts, total)


def merge(a: Sums, b: Sums) -> Sums:
    """Returns the sums of the rows of both, with the columns of `b` after those of `a`."""
    cross, counts = np.hstack([a.cross, b.cross]), np.concatenate([a.counts, b.counts])
    return Sums(a.gram + b.gram, cross, counts, a.total + b.total)


def move_columns(sums: Sums, destinations: np.ndarray, count: int) -> Sums:
    """Returns `count` columns. Column i is added to `destinations[i]`, or dropped if NO_COLUMN."""
    if np.array_equal(destinations, np.arange(count)):
        return sums
    cross, counts = np.zeros((count, sums.width)), np.zeros(count)
    for column in np.flatnonzero(destinations != NO_COLUMN):
        cross[destinations[column]] += sums.cross[:, column]
        counts[destinations[column]] += sums.counts[column]
    return dataclasses.replace(sums, cross=np.ascontiguousarray(cross.T), counts=counts)


def solve(sums: Sums, gamma: float, sides: np.ndarray) -> np.ndarray:
    """Returns (XᵀX + gamma I)⁻¹ `sides`, through the kernel, which refuses too small a gamma."""
    statistics = analytic.from_arrays(
        {
            "format_version": np.asarray(1),
            "gram_lower": sums.gram,
            "cross": sides,
            "counts": np.zeros(sides.shape[1]),
            "total_weight": np.asarray(sums.total),
            "rounding": np.zeros(sums.width),
            "has_float32_products": np.zeros(()),
        }
    )
    assert isinstance(statistics, analytic.Statistics)
    return analytic.solve(statistics, gamma)
