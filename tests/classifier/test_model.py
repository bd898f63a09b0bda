"""A model depends on its images alone, and its defaults suit small, uneven data."""

import numpy as np
import pytest

from real_jax import analytic
from real_jax.classifier import class_statistics
from real_jax.classifier import model as models
from real_jax.classifier.model import Example
from real_jax.support.errors import UsageError
from tests.classifier.samples import DIM, tiny_feature_map

NAMES = ["b", "a", "c", "a"] * 5
FEATURES = np.random.default_rng(0).normal(size=(len(NAMES), DIM)).astype(np.float32)
EXAMPLES = [Example(f"{row}.png", 2**64 - 1 - row, FEATURES[row]) for row in range(len(NAMES))]
ALL = list(range(len(NAMES)))
OF_C = [row for row in ALL if NAMES[row] == "c"]
NOT_OF_C = [row for row in ALL if row not in OF_C]


def examples(rows):
    return [EXAMPLES[row] for row in rows]


@pytest.fixture
def learned(mapping):
    def learn(*calls, model=None):
        model = model or models.empty(mapping, "tiny")
        for rows in calls:
            model = models.learn(model, examples(rows), [NAMES[row] for row in rows])
        return model

    return learn


def assert_same(a, b):
    assert a.ledger.classes == b.ledger.classes
    assert a.ledger.entries() == b.ledger.entries()
    ours, theirs = (analytic.to_arrays(model.statistics) for model in (a, b))
    for name in ours:
        tolerance = 0 if name == "rounding" else 1e-13
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)


def test_weights_are_calibrated_ridge_regression(learned, mapping):
    rows = np.maximum(mapping.scaling(FEATURES).astype(float) @ mapping.buffer, 0)
    means = np.stack([rows[np.equal(NAMES, name)].mean(axis=0) for name in "abc"], axis=1)
    gamma = (rows**2).sum(axis=1).mean()
    solved = np.linalg.solve(rows.T @ rows + gamma * np.eye(rows.shape[1]), means)
    lengths = np.sqrt((solved * means).sum(axis=0))
    weights = class_statistics.solve(learned(ALL).statistics, None)
    np.testing.assert_allclose(weights, solved / lengths / lengths.mean(), atol=1e-12)


def test_order_grouping_and_repeats_leave_no_trace(learned):
    order = np.random.default_rng(1).permutation(ALL).tolist()
    assert_same(learned(order[:1], order[:8] + order[4:8], [], order[6:]), learned(ALL))


def test_merging_equals_learning_together(learned):
    assert_same(models.merge(learned(OF_C[:2]), learned(NOT_OF_C + OF_C[2:])), learned(ALL))


def test_merging_refuses_what_would_be_wrong(learned, mapping):
    with pytest.raises(UsageError, match="share 2 image"):
        models.merge(learned([0, 1, 2]), learned([1, 2, 3]))
    with pytest.raises(UsageError, match="feature maps differ"):
        models.merge(learned([0]), models.empty(tiny_feature_map(seed=1), "other"))
    with pytest.raises(UsageError, match="gammas differ"):
        models.merge(learned([0]), models.empty(mapping, "tiny", gamma=3.0))


def test_forgetting_equals_never_having_learned(learned):
    rest = models.forget(learned(ALL), examples([0, 0, *OF_C]))
    assert rest.ledger.classes == ("a", "b")
    assert_same(rest, learned(NOT_OF_C[1:]))


def test_forgetting_everything_leaves_zeros(learned):
    assert not models.forget(learned(OF_C, NOT_OF_C), EXAMPLES).statistics.gram.any()


def test_forgetting_tolerates_another_machines_rounding_and_no_more(learned):
    def forget(change):
        return models.forget(learned([0, 1]), [EXAMPLES[0]._replace(features=FEATURES[0] + change)])

    gram = forget(np.float32(3e-6)).statistics.gram
    np.testing.assert_allclose(gram, learned([1]).statistics.gram, atol=1e-5)
    with pytest.raises(UsageError, match="cannot be forgotten exactly"):
        forget(np.float32(0.1))


def test_forgetting_a_stranger_is_refused(learned):
    with pytest.raises(UsageError, match=r"not in the model.*\n  5.png$"):
        models.forget(learned([0, 1]), examples([0, 5]))


@pytest.mark.parametrize("earlier", [[], [0]])
def test_a_second_label_is_refused(learned, earlier):
    with pytest.raises(UsageError, match=r"0.png in 'z' is the same as .* in 'b'"):
        models.learn(learned(earlier), examples([0, 0]), ["b", "z"])


def test_a_retired_class_stays_in_the_sums_until_forgotten_or_learned_again(learned):
    retired = models.retire(learned(ALL), ["c"])
    assert retired.ledger.counts() == {"a": 10, "b": 5}
    np.testing.assert_array_equal(retired.statistics.gram, learned(ALL).statistics.gram)
    assert_same(models.forget(retired, examples(OF_C)), learned(NOT_OF_C))
    assert_same(learned(ALL, model=retired), learned(ALL))
    with pytest.raises(UsageError, match="no class 'c'"):
        models.retire(retired, ["c"])


def test_all_classes_can_be_retired(learned):
    retired = models.retire(learned(ALL), "abc")
    assert_same(learned(ALL[1:], model=models.forget(retired, examples([0]))), learned(ALL[1:]))


def test_numbers_stay_numbers_and_folder_names_reach_them(mapping):
    model = models.from_features(mapping, FEATURES[:2], np.array([42, 7]), [1, 2])
    model = models.learn(model, examples([2, 3]), ["7", "007"])
    assert model.ledger.counts() == {"007": 1, 42: 1, 7: 2}


def test_a_runs_repeated_rows_are_kept_and_forgotten_together(learned, mapping):
    rows, names = [0, 1, 0], ["b", "a", "z"]
    model = models.from_features(mapping, FEATURES[rows], names, [e.hash for e in examples(rows)])
    assert model.ledger.counts() == {"a": 1, "b": 1, "z": 1}
    assert_same(models.forget(model, examples([0])), learned([1]))


def recall_by_class(counts, gamma=None, width=128):
    random = np.random.default_rng(0)
    centres, buffer = random.normal(size=(len(counts), 32)), random.normal(size=(32, width))

    def draw(counts):
        labels = np.repeat(np.arange(len(centres)), counts)
        return centres[labels] + 1.3 * random.normal(size=(len(labels), 32)), labels

    statistics = analytic.init_statistics(width, len(centres))
    weights = class_statistics.solve(
        class_statistics.accumulate(statistics, buffer, *draw(counts)), gamma
    )
    features, labels = draw(100)
    hits = class_statistics.scores(weights, buffer, features).argmax(axis=1) == labels
    return hits.reshape(len(centres), -1).mean(axis=1)


def test_no_dip_where_the_count_meets_the_width():
    assert recall_by_class([16] * 8, gamma=0.1).mean() < 0.6
    assert recall_by_class([16] * 8).mean() > 0.85


def test_a_small_class_is_predicted():
    assert recall_by_class([8] + [200] * 7)[0] > 0.6
