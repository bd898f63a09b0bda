"""Models of format 1, which release 0.1.0 wrote. The next change stores one in format 2.

Such a model keeps its feature map and its way of scoring, so it predicts as it always did.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from real_jax.classifier import grid, scoring
from real_jax.classifier.ledger import Ledger
from real_jax.classifier.model import Model, round_sums
from real_jax.classifier.scoring import Ridge
from real_jax.classifier.sums import NO_COLUMN, Sums
from real_jax.features.feature_map import FeatureMap

_WEIGHT_TOLERANCE = 1e-5  # Of the largest weight; two machines' solutions differ by far less.


def read(
    arrays: Mapping[str, np.ndarray], description: Mapping[str, Any], mapping: FeatureMap
) -> Model:
    """Returns the model of a file's content, or raises ValueError if its parts disagree.

    The format had no checksum, but its weights and counts follow from its other arrays.
    """
    gram, cross, counts, total = (
        arrays[f"statistics/{name}"] for name in ("gram_lower", "cross", "counts", "total_weight")
    )
    sums, gamma = Sums(gram, cross, counts, float(total)), description["gamma"]
    ridge = Ridge(unit_features=False, gamma=gamma or 0.0, gamma_share=0.0 if gamma else 1.0)
    ledger = Ledger.without_grid(arrays["hashes"], arrays["labels"], len(mapping.buffer))
    in_ledger = np.bincount(ledger.labels[ledger.labels != NO_COLUMN])
    is_sorted = (ledger.hashes[1:] >= ledger.hashes[:-1]).all()
    if not (is_sorted and len(ledger) == total and np.array_equal(in_ledger, counts)):
        raise ValueError("its list of photos does not match its sums")
    weights = scoring.fit(sums, len(counts), mapping.buffer, ridge).weights
    tolerance = _WEIGHT_TOLERANCE * np.abs(weights).max(initial=0)
    if not np.allclose(arrays["weights"], weights, rtol=0, atol=tolerance):
        raise ValueError("its weights do not match its sums")

    # ReLU keeps half of a square, and the buffer's entries have a variance of 1 / (3 dim).
    step = grid.step_for(np.sqrt(6 * sums.squares.mean() / max(sums.total, 1)))
    digest, source, classes = (description[key] for key in ("feature_map", "source", "classes"))
    sums = round_sums(sums, step)
    return Model(mapping, digest, source, ridge, step, (*classes,), ledger, sums, first_format=1)
