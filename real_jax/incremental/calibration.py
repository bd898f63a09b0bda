"""Scores that do not depend on how many images a class has."""

import numpy as np


def calibrate(weights: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Replaces column c of W = R XᵀY by R μ / √(μᵀ R μ), with μ the mean row of class c.

    `cross` is XᵀY. Both its column and W's carry the class's count, which therefore cancels.
    """
    length = np.sqrt(np.maximum((weights * cross).sum(axis=0), 0))
    return weights / np.where(length > 0, length, 1)
