import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

from real_jax import AnalyticClassifier


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(AnalyticClassifier(width=32))


@pytest.mark.parametrize(
    "names", [np.arange(10) * -7, np.array(["x" * (n + 1) for n in range(10)])]
)
def test_partial_fit_takes_unseen_classes_and_equals_fit(names):
    features, digits = load_digits(return_X_y=True)
    train, labels = features[:1000], names[digits[:1000]]
    in_parts = AnalyticClassifier(width=256)
    for group in (names[:1], names[5:], names[1:5]):
        rows = np.isin(labels, group)
        in_parts.partial_fit(train[rows], labels[rows].tolist())
    at_once = AnalyticClassifier(width=256).fit(train, labels)
    np.testing.assert_array_equal(in_parts.classes_, np.sort(names))
    np.testing.assert_allclose(in_parts.weights_, at_once.weights_, atol=1e-12)
    assert in_parts.score(features[1000:], names[digits[1000:]]) > 0.9


def test_a_refused_call_changes_nothing():
    classifier = AnalyticClassifier(width=32).fit(np.eye(3), [7, 42, 7])
    with pytest.raises(ValueError, match="Mix of label"):
        classifier.partial_fit(np.eye(3), ["a", "b", "c"])
    assert classifier.predict(np.eye(3)).tolist() == [7, 42, 7]


@pytest.mark.parametrize("gamma", [0, -1.0, np.nan])
def test_a_bad_gamma_is_refused(gamma):
    with pytest.raises(ValueError, match="gamma must be"):
        AnalyticClassifier(width=32, gamma=gamma).fit(np.eye(3), [0, 1, 2])
