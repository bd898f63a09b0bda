import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

from real_jax import AnalyticClassifier

X, Y = load_digits(return_X_y=True)


def assert_same_scores(a, b):
    np.testing.assert_allclose(a.decision_function(X), b.decision_function(X), atol=1e-10)
    np.testing.assert_allclose(a.predict_proba(X), b.predict_proba(X), atol=1e-10)


def fitted(*arguments, **settings):
    return AnalyticClassifier(width=128, **settings).fit(*arguments)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(AnalyticClassifier(width=32))


@pytest.mark.parametrize(
    "names", [np.arange(10) * -7, np.array(["x" * (n + 1) for n in range(10)])]
)
def test_partial_fit_takes_unseen_classes_and_equals_fit(names):
    train, labels = X[:1000], names[Y[:1000]]
    in_parts = AnalyticClassifier(width=256)
    for group in (names[:1], names[5:], names[1:5]):
        rows = np.isin(labels, group)
        in_parts.partial_fit(train[rows], labels[rows].tolist())
    at_once = AnalyticClassifier(width=256).fit(train, labels)
    np.testing.assert_array_equal(in_parts.classes_, np.sort(names))
    assert_same_scores(in_parts, at_once)
    assert in_parts.score(X[1000:], names[Y[1000:]]) > 0.9


def test_a_refused_call_changes_nothing():
    classifier = AnalyticClassifier(width=32).fit(np.eye(3), [7, 42, 7])
    with pytest.raises(ValueError, match="Mix of label"):
        classifier.partial_fit(np.eye(3), ["a", "b", "c"])
    assert classifier.predict(np.eye(3)).tolist() == [7, 42, 7]


@pytest.mark.parametrize("gamma", [0, -1.0, np.nan])
def test_a_bad_gamma_is_refused(gamma):
    with pytest.raises(ValueError, match="gamma must be"):
        AnalyticClassifier(width=32, gamma=gamma).fit(np.eye(3), [0, 1, 2])


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1e200])
def test_scores_do_not_scale_with_the_input(scale):
    classifier, factors = fitted(X[:200], Y[:200]), scale * (1 + np.arange(200)[:, None])
    assert_same_scores(fitted(X[:200] * factors, Y[:200]), classifier)
    np.testing.assert_allclose(
        classifier.decision_function(X * scale), classifier.decision_function(X), atol=1e-10
    )


def test_weights_count_rows_and_sparse_rows_equal_dense_ones():
    weights = np.arange(200) % 4
    repeated = fitted(X[:200].repeat(weights, axis=0), Y[:200].repeat(weights))
    assert_same_scores(fitted(scipy.sparse.coo_array(X[:200]), Y[:200], weights), repeated)
    with pytest.raises(ValueError, match="none negative"):
        fitted(X[:200], Y[:200], weights - 1)


def test_announced_classes_have_columns_and_are_not_predicted():
    classifier = AnalyticClassifier(width=32).partial_fit([[1, 0]], ["b"], classes=["c", "b", "a"])
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    assert classifier.predict_proba([[-1, 0], [0, 0]]).tolist() == [[0, 1, 0]] * 2
    with pytest.raises(ValueError, match=r"lacks, such as \['d'\]"):
        classifier.partial_fit([[0, 1]], ["d"], classes=["a", "b", "c"])
    assert classifier.partial_fit([[0, 1]], ["a"]).predict([[0, 1]]) == ["a"]


def test_without_a_seed_each_fit_draws_another_buffer():
    a, b = (fitted(X[:50], Y[:50], random_state=None).decision_function(X[:5]) for _ in range(2))
    assert not np.allclose(a, b)


@pytest.mark.parametrize("count", [5, 20, 100])
def test_probabilities_are_calibrated(count):
    order = np.random.default_rng(0).permutation(len(X))
    train, test = order[: 10 * count], order[1000:]
    probabilities = AnalyticClassifier(width=512).fit(X[train], Y[train]).predict_proba(X[test])
    confidence = probabilities.max(axis=1)
    excess = confidence - (probabilities.argmax(axis=1) == Y[test])
    assert np.abs(np.bincount((10 * confidence).astype(int), excess)).sum() / len(test) < 0.08


def test_predicting_holds_few_scores_at_a_time():
    rows = np.random.default_rng(0).normal(size=(20_000, 4))
    classifier = AnalyticClassifier(width=8).fit(rows[:4000], np.arange(4000) // 2)
    tracemalloc.start()
    classifier.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 2000 * 8 / 3
