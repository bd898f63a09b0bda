import numpy as np
import pytest

from real_jax.incremental import metrics
from real_jax.incremental.heads import Ridge
from real_jax.incremental.phases import Labelled, learn_phases, predict
from real_jax.incremental.rival_heads import DualStream, FineTuned, GaussianKernel, NearestMean
from real_jax.models.buffer import random_buffer

RNG = np.random.default_rng(0)
LABELS = np.repeat(np.arange(6), 40)
FEATURES = (RNG.normal(size=(6, 12))[LABELS] + 0.6 * RNG.normal(size=(240, 12))).astype(np.float32)
BUFFER = random_buffer(12, 64, seed=0)
ONE_HOT = np.eye(6)[LABELS]


def learn(head, seen):
    *_, memory = learn_phases(head, {}, Labelled(FEATURES, LABELS), seen)
    return memory


def solve(x, y, gamma):
    x = x.astype(float)
    return np.linalg.solve(x.T @ x + gamma * np.eye(x.shape[1]), x.T @ y)


@pytest.mark.parametrize("seen", [[6], [3, 6], [1, 2, 3, 4, 5, 6]])
def test_ridge_equals_joint_training(seen):
    head, x = Ridge(BUFFER), np.maximum(FEATURES @ BUFFER, 0)
    scores = head.scores(learn(head, seen), FEATURES)
    np.testing.assert_allclose(scores, x @ solve(x, ONE_HOT, 0.1), atol=1e-4)


def test_relative_gamma_and_calibration():
    head, x = (
        Ridge(BUFFER, 0.5, relative_gamma=True, calibrate=True),
        np.maximum(FEATURES @ BUFFER, 0),
    )
    gamma = 0.5 * (x[:120] ** 2).sum(1).mean()
    means = x.T @ ONE_HOT / 40
    columns = np.linalg.solve(x.T @ x + gamma * np.eye(64), means)
    expected = x @ columns / np.sqrt((means * columns).sum(0))
    np.testing.assert_allclose(head.scores(learn(head, [3, 4, 6]), FEATURES), expected, atol=1e-4)


def test_gaussian_kernel_is_ridge_on_kernels_around_base_features():
    head = GaussianKernel(BUFFER)
    memory = learn(head, [3, 4, 6])
    centres = memory["centres"]
    assert all((FEATURES[:120] == centre).all(1).any() for centre in centres)
    scale = ((centres[:, None] - centres) ** 2).sum(-1).mean()
    x = np.exp(-((FEATURES[:, None] - centres) ** 2).sum(-1) / scale)
    np.testing.assert_allclose(head.scores(memory, FEATURES), x @ solve(x, ONE_HOT, 0.1), atol=1e-4)


def test_dual_stream_fits_each_phase_s_residual():
    main, second = np.maximum(FEATURES @ BUFFER, 0), np.tanh(FEATURES @ BUFFER)
    residual, joint = np.zeros_like(ONE_HOT), solve(main, ONE_HOT, 0.1)
    residual[:120] = ONE_HOT[:120] - main[:120] @ solve(main[:120], ONE_HOT[:120], 0.1)
    residual[120:, 3:] = (ONE_HOT - main @ joint)[120:, 3:]
    expected = main @ joint + 0.6 * second @ solve(second, residual, 0.1)
    head = DualStream(BUFFER)
    np.testing.assert_allclose(head.scores(learn(head, [3, 6]), FEATURES), expected, atol=1e-3)


def test_nearest_mean():
    unit = FEATURES / np.linalg.norm(FEATURES, axis=1, keepdims=True)
    means, head = unit.T @ ONE_HOT, NearestMean(BUFFER)
    expected = unit @ means / np.linalg.norm(means, axis=0)
    np.testing.assert_allclose(head.scores(learn(head, [2, 4, 6]), FEATURES), expected, atol=1e-5)


def test_fine_tuning_learns_the_last_phase_and_forgets_the_first():
    head = FineTuned(BUFFER)
    jointly, in_turn = (
        predict(head, learn(head, seen), FEATURES) == LABELS for seen in ([6], [2, 4, 6])
    )
    assert jointly.mean() > 0.95 and in_turn[160:].mean() > 0.95
    assert in_turn[:80].mean() < 0.8


def test_metrics():
    first = metrics.score_phase(np.array([0, 1]), np.array([0, 1]), [2])
    last = metrics.score_phase(np.array([0, 2, 2, 2]), np.array([0, 1, 2, 2]), [2, 3])
    assert first["new_top1"] is None
    assert metrics.summarise([first, last]) == {
        "average_top1": 87.5,
        "last_top1": 75.0,
        "last_base_top1": 50.0,
        "last_new_top1": 100.0,
        "forgetting": 50.0,
    }


def test_few_images_raise_a_small_gamma_and_many_do_not():
    head, x = Ridge(BUFFER, gamma_floor=0.3), np.maximum(FEATURES @ BUFFER, 0)
    floor = 0.3 * (x[:120] ** 2).sum(1).mean()
    larger = Ridge(BUFFER, 2 * floor, gamma_floor=0.3)
    memories = learn(head, [3, 6]), learn(head, [4, 6]), learn(larger, [3, 6])
    assert [float(m["main"].gamma) for m in memories] == pytest.approx([floor, 0.1, 2 * floor])
