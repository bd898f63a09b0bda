"""The γ rule and the calibration that runs, stored models and the estimator share.

Scores are X W f, with W = (XᵀX + γ I)⁻¹ XᵀY and one factor f for each class.
"""

import numpy as np

GAMMA_SHARE = 0.1

_AMPLE_ROWS_A_COLUMN = 3  # The paper's runs all have more.
_FULLY_UNEVEN = 1.25


def choose_gamma(least: float, share: float, mean_square_norm: float) -> float:
    """Returns γ: a share of the rows' mean squared norm, or `least` if that is more.

    >>> choose_gamma(0.1, 0.5, mean_square_norm=40.0)
    20.0
    """
    return max(least, share * mean_square_norm)


def fading_share(num_rows: int, width: int) -> float:
    """Returns the share of a run by default, which fades to 0 at three rows a column.

    With about as many rows as columns, a small γ fits the noise. With many more, γ hardly
    matters, and the paper's own is kept.

    >>> fading_share(0, 8192), fading_share(25000, 8192)
    (0.1, 0.0)
    """
    return GAMMA_SHARE * max(0.0, 1 - num_rows / (_AMPLE_ROWS_A_COLUMN * width))


def class_factors(
    energies: np.ndarray, counts: np.ndarray, calibrate: bool | None = True
) -> np.ndarray:
    """Returns the factors that make scores independent of how many rows each class has.

    Column c of W is n R μ, for a class of n rows with the mean μ. Calibration turns it into
    R μ / √(μᵀ R μ), scaled so that rows score 1 for their own class, on average over classes.

    Args:
        energies: The column sums of W * XᵀY, [..., classes].
        counts: The number of rows in each class, [..., classes]. A class with none gets 0.
        calibrate: False gives factors of 1, which is the paper's formula. So does None if all
            counts are equal, and it rises continuously to True as the largest reaches 1.25 times
            the smallest.

    >>> class_factors(np.array([8.0, 2.0]), np.array([10, 10]), None).tolist()
    [1.0, 1.0]
    """
    is_known = (counts > 0) & (energies > 0)
    lengths, sizes = np.sqrt(np.where(is_known, energies, 1)), np.where(is_known, counts, np.inf)
    own_scores = (lengths / sizes).sum(-1, keepdims=True) / is_known.sum(-1, keepdims=True).clip(1)
    if calibrate is None:
        ratio = counts.max(-1, keepdims=True) / sizes.min(-1, keepdims=True)
        strength = ((ratio - 1) / (_FULLY_UNEVEN - 1)).clip(0, 1)
    else:
        strength = float(calibrate)
    return is_known * np.where(is_known, lengths * own_scores, 1) ** -strength
