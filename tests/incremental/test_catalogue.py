import numpy as np
import pytest

from real_jax.incremental import catalogue
from real_jax.training.stage import with_options
from tests.incremental.blobs import BUFFER, FEATURES, LABELS, learn

SETTINGS = {"buffer": BUFFER, "sharpness": 1, "compensation": 0.6, "svm_cost": 1}
SETTINGS |= {"tukey_power": 0.5, "shrinkage": (1, 1)}
# For each version, the mean of the best scores and the spread of all.
FIGURES = {
    "ridge": {1: (0.9676, 0.3692)},
    "gkeal": {1: (0.9279, 0.3614)},
    "dsal": {1: (0.9825, 0.3742)},
    "fetril": {1: (0.987, 1.1672)},
    "fecam": {1: (-0.3025, 0.8647)},
    "nearest_mean": {1: (0.8704, 0.4231)},
    "fine_tuned": {1: (5.38, 3.693)},
}


@pytest.mark.parametrize(("name", "kind"), catalogue.HEADS.items())
def test_a_head_whose_scores_change_gets_a_new_version(name, kind):
    head = with_options(kind, SETTINGS)()
    rows = slice(235)  # Slightly uneven classes.
    scores = np.asarray(head.scores(learn(head, [3, 6], FEATURES[rows], LABELS[rows]), FEATURES))
    expected = FIGURES[name][catalogue.VERSIONS[name]]
    assert (scores.max(1).mean(), scores.std()) == pytest.approx(expected, rel=2e-3)
