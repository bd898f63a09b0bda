"""Standardising features."""

import dataclasses

import numpy as np

from real_jax.support import devices


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Subtracts `mean` from each feature and divides by `std`."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def identity(cls, dim: int) -> "Scaling":
        """Returns the scaling that leaves `dim` features as they are."""
        return cls(np.zeros(dim, np.float32), np.ones(dim, np.float32))

    @classmethod
    def fit(cls, features: np.ndarray) -> "Scaling":
        """Returns the scaling that standardises the features, [n, dim], of all hosts together.

        Every host must call it, each with its own rows, which may be none.
        """

        def mean_over_hosts(rows: np.ndarray) -> np.ndarray:
            total = devices.from_all_hosts(rows.sum(axis=0, dtype=np.float64)).sum(axis=0)
            return total / devices.from_all_hosts(np.array(len(rows))).sum()

        mean = mean_over_hosts(features)
        std = np.sqrt(mean_over_hosts((features - mean) ** 2))
        # A floor, since a channel that is silent on these images may fire on later ones.
        return cls(mean.astype(np.float32), np.maximum(std, std.mean() / 10).astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.std
