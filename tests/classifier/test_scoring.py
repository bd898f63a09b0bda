"""Scores against direct calculations, and defaults that suit small and uneven data."""

import numpy as np
import pytest

from real_jax.classifier import scoring
from real_jax.classifier import sums as summing
from real_jax.classifier.scoring import Ridge
from real_jax.classifier.sums import NO_COLUMN, Sums

DIM, WIDTH = 32, 128
BUFFER = np.random.default_rng(0).normal(size=(DIM, WIDTH))
CENTRES = np.random.default_rng(1).normal(size=(8, DIM))


def draw(counts, seed, noise=1.3):
    labels = np.repeat(np.arange(len(CENTRES)), counts)
    spread = np.random.default_rng(seed).normal(size=(len(labels), DIM))
    return CENTRES[labels] + noise * spread, labels


def sums_of(features, labels, columns=8):
    empty = summing.move_columns(Sums.empty(WIDTH), np.arange(0), columns)
    rows = scoring.expand(features, BUFFER, unit_features=True)
    return summing.add(empty, [(rows, labels, np.ones(len(rows)))])


def recall_by_class(counts, ridge):
    features, labels = draw(100, seed=3)
    scorer = scoring.fit(sums_of(*draw(counts, seed=2)), 8, BUFFER, ridge)
    return (scorer.scores(features).argmax(axis=1) == labels).reshape(8, -1).mean(axis=1)


def test_weights_are_calibrated_ridge_regression():
    features, labels = draw([3, 9] * 4, seed=2)
    rows = np.maximum(features / np.sqrt((features**2).mean(axis=1, keepdims=True)) @ BUFFER, 0)
    means = np.stack([rows[labels == label].mean(axis=0) for label in range(8)], axis=1)
    gamma = 0.25 * (rows**2).sum(axis=1).mean()
    solved = np.linalg.solve(rows.T @ rows + gamma * np.eye(WIDTH), means)
    lengths = np.sqrt((solved * means).sum(axis=0))
    scorer = scoring.fit(sums_of(features, labels), 8, BUFFER, Ridge(gamma_share=0.25))
    np.testing.assert_allclose(scorer.weights, solved / lengths / lengths.mean(), atol=1e-12)


@pytest.mark.parametrize("calibrate", [True, None, False])
def test_leave_one_out_equals_solving_without_each_row(calibrate):
    """Classes 6 and 7 are retired, row 0 was retired in format 1, and the last row counts twice."""
    features, labels = draw([4, 1, 3, 5, 2, 2, 3, 1], seed=2)
    features, labels = np.vstack([features, features[5]]), np.append(labels, 3)
    labels[0] = NO_COLUMN
    ridge = Ridge(gamma=50.0, gamma_share=0.0, calibrate=calibrate)
    is_same = (features[:, None] == features).all(axis=2)
    memberships = is_same @ np.eye(9)[labels]
    rows = scoring.expand(features, BUFFER, unit_features=True)
    fast = scoring.leave_one_out(sums_of(features, labels), 6, ridge, rows, memberships)
    for row, gone in enumerate(is_same):
        rest = sums_of(features[~gone], labels[~gone], columns=labels[~gone].max() + 1)
        (direct,) = scoring.fit(rest, 6, BUFFER, ridge).scores(features[[row]])
        np.testing.assert_allclose(fast[row], direct, atol=1e-9)


def test_a_retired_class_does_not_count_against_its_successor():
    old, new, unseen = (draw([count] + [0] * 7, count, 0.7)[0] for count in (40, 5, 25))
    others, labels = draw([0] + [20] * 7, seed=2, noise=0.7)

    def mean_score(label_of_old, columns):
        every = np.concatenate([[label_of_old] * len(old), [0] * len(new), labels])
        sums = sums_of(np.vstack([old, new, others]), every, columns)
        return scoring.fit(sums, 8, BUFFER, Ridge()).scores(unseen)[:, 0].mean()

    never_retired, with_target_0 = mean_score(0, columns=8), mean_score(NO_COLUMN, columns=8)
    assert mean_score(8, columns=9) > 0.9 * never_retired > with_target_0


def test_no_dip_where_the_count_meets_the_width():
    assert recall_by_class([16] * 8, Ridge(gamma=0.1, gamma_share=0.0)).mean() < 0.6
    assert recall_by_class([16] * 8, Ridge()).mean() > 0.8


def test_a_small_class_is_predicted():
    assert recall_by_class([8] + [200] * 7, Ridge())[0] > 0.6
