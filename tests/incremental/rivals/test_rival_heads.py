import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import LinearSVC

from real_jax.incremental.rivals.analytic import DualStream, GaussianKernel
from real_jax.incremental.rivals.baselines import FineTuned, NearestMean
from real_jax.incremental.rivals.fecam import Mahalanobis
from real_jax.incremental.rivals.fetril import FeatureTranslation
from tests.incremental.blobs import BUFFER, FEATURES, LABELS, ONE_HOT, learn, solve, unit


def test_gkeal_is_ridge_on_kernels_around_base_features():
    head = GaussianKernel(BUFFER)
    memory = learn(head, [3, 4, 6])
    centres = memory["centres"]
    assert all((FEATURES[:120] == centre).all(1).any() for centre in centres)
    scale = ((centres[:, None] - centres) ** 2).sum(-1).mean()
    x = np.exp(-((FEATURES[:, None] - centres) ** 2).sum(-1) / scale)
    np.testing.assert_allclose(head.scores(memory, FEATURES), x @ solve(x, ONE_HOT, 0.1), atol=1e-4)


@pytest.mark.parametrize("calibrate", [False, True])
def test_dsal_fits_each_phase_s_residual_and_scales_both_streams_alike(calibrate):
    main, second = np.maximum(FEATURES @ BUFFER, 0), np.tanh(FEATURES @ BUFFER)
    residual, joint = np.zeros_like(ONE_HOT), solve(main, ONE_HOT, 0.1)
    residual[:120] = ONE_HOT[:120] - main[:120] @ solve(main[:120], ONE_HOT[:120], 0.1)
    residual[120:, 3:] = (ONE_HOT - main @ joint)[120:, 3:]
    expected = main @ joint + 0.6 * second @ solve(second, residual, 0.1)
    if calibrate:
        roots = np.sqrt((main @ joint * ONE_HOT).sum(0) / 40)
        expected /= roots * roots.mean()
    head = DualStream(BUFFER, gamma_share=0, calibrate=calibrate)
    np.testing.assert_allclose(head.scores(learn(head, [3, 6]), FEATURES), expected, atol=1e-3)


def test_fetril_is_liblinear_on_translated_features():
    by_class = FEATURES.reshape(6, 40, -1)
    means = by_class.mean(axis=1)
    donors = 4 + cdist(means[:4], means[4:], "cosine").argmin(axis=1)
    assert set(donors) == {4, 5}
    moved = by_class[donors] + (means[:4] - means[donors])[:, None]
    rows = np.concatenate([moved, by_class[4:]]).reshape(240, -1)
    svm = LinearSVC(C=3, tol=1e-8, dual=False).fit(unit(rows), LABELS)
    head = FeatureTranslation(svm_cost=3)
    scores = head.scores(learn(head, [2, 4, 6]), FEATURES)
    np.testing.assert_allclose(scores, svm.decision_function(unit(FEATURES)), atol=0.01)


@pytest.mark.parametrize("recurring", [False, True])
def test_fecam_is_the_distance_under_each_class_s_shrunk_correlation(recurring):
    features = np.abs(FEATURES) + np.abs(FEATURES[:, :1])
    rows, columns, on = np.sqrt(features).astype(float), [], np.eye(12, dtype=bool)
    for own in rows.reshape(6, 40, -1):
        covariance = np.cov(own.T)
        covariance += np.where(on, 2 * covariance[on].mean(), 0.5 * covariance[~on].mean())
        correlation = covariance / np.sqrt(np.outer(covariance[on], covariance[on]))
        inverse = np.linalg.inv(correlation)
        columns.append(cdist(unit(rows), [unit(own.mean(0))], "mahalanobis", VI=inverse) ** 2)
    phases = np.maximum(LABELS // 3, recurring * (np.arange(240) % 4 == 0))
    head = Mahalanobis(shrinkage=(2, 0.5))
    scores = head.scores(learn(head, [3, 6], features, phases=phases), features)
    np.testing.assert_allclose(scores, -np.hstack(columns), rtol=1e-3)


def test_fecam_takes_signed_features_and_classes_of_one_or_two_images():
    rows, head = np.r_[:41, 80:82], Mahalanobis()
    scores = head.scores(learn(head, [1, 3], FEATURES[rows], LABELS[rows]), FEATURES[rows])
    assert (scores.argmax(axis=1) == LABELS[rows]).all()


def test_nearest_mean():
    expected, head = unit(FEATURES) @ unit(ONE_HOT.T @ unit(FEATURES)).T, NearestMean()
    np.testing.assert_allclose(head.scores(learn(head, [2, 4, 6]), FEATURES), expected, atol=1e-5)


def test_fine_tuning_learns_the_last_phase_and_forgets_the_first():
    head = FineTuned()
    jointly, in_turn = (
        head.scores(learn(head, phases), FEATURES).argmax(axis=1) == LABELS
        for phases in ([6], [2, 4, 6])
    )
    assert jointly.mean() > 0.95 and in_turn[160:].mean() > 0.95
    assert in_turn[:80].mean() < 0.8
