"""Standardising features."""

import dataclasses

import numpy as np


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
        """Returns the scaling that standardises these features, [n, dim]."""
        mean, std = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
        # A floor, since a channel that is silent on these images may fire on later ones.
        return cls(mean.astype(np.float32), np.maximum(std, std.mean() / 10).astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.std
