import numpy as np
from sklearn.metrics import top_k_accuracy_score

from real_jax.incremental import metrics


def test_the_figures_of_this_version():
    first = metrics.score_phase(np.eye(2), np.array([0, 1]), [2])
    last = metrics.score_phase(np.eye(3)[[0, 2, 2, 2]], np.array([0, 1, 2, 2]), [2, 3])
    assert first["new_top1"] is None
    assert metrics.VERSION == 1, "A new version needs its figures here, and new figures a version."
    assert metrics.summarise([first, last]) == {
        "average_top1": 87.5,
        "first_top1": 100.0,
        "last_top1": 75.0,
        "last_base_top1": 50.0,
        "last_new_top1": 100.0,
        "average_top5": None,
        "last_top5": None,
        "forgetting": 50.0,
        "accuracy_matrix": [[100.0], [50.0, 100.0]],
    }


def test_top5_is_scikit_learn_s():
    scores, labels = np.random.default_rng(0).normal(size=(80, 8)), np.arange(80) % 8
    figures = metrics.score_phase(scores, labels, [4, 8])
    for k in (1, 5):
        assert figures[f"top{k}"] == 100 * top_k_accuracy_score(labels, scores, k=k)


def test_equal_scores_are_no_better_than_chance():
    figures = metrics.score_phase(np.zeros((10, 10)), np.arange(10), [10])
    assert (figures["top1"], figures["top5"]) == (10, 50)
