import logging

import jax
import numpy as np
import pytest

from real_jax.incremental.heads import Ridge
from real_jax.models.buffer import random_buffer
from tests.incremental.blobs import BUFFER, FEATURES, LABELS, ONE_HOT, learn, solve

ROWS = np.maximum(FEATURES @ BUFFER, 0)


@pytest.mark.parametrize("classes_so_far", [[6], [3, 6], [1, 2, 3, 4, 5, 6]])
def test_on_even_classes_it_is_the_paper_s_joint_solution(classes_so_far):
    head = Ridge(BUFFER, gamma_share=0)
    scores = head.scores(learn(head, classes_so_far), FEATURES)
    np.testing.assert_allclose(scores, ROWS @ solve(ROWS, ONE_HOT, 0.1), atol=1e-4)


@pytest.mark.parametrize("first", [1, 3], ids=["by Woodbury", "by statistics"])
def test_gamma_as_a_share_and_calibration(first):
    head = Ridge(BUFFER, gamma_share=0.5, calibrate=True)
    gamma, means = 0.5 * (ROWS[: 40 * first] ** 2).sum(1).mean(), ROWS.T @ ONE_HOT / 40
    columns = np.linalg.solve(ROWS.T @ ROWS + gamma * np.eye(64), means)
    expected = ROWS @ columns / np.sqrt((means * columns).sum(0))
    memory = learn(head, [first, 4, 6])
    scores = head.scores(memory, FEATURES)
    np.testing.assert_allclose(scores, expected / expected[ONE_HOT > 0].mean(), atol=1e-4)
    assert head.describe(memory) == {"gamma": pytest.approx(gamma, rel=1e-5)}


def test_by_default_rare_classes_are_not_drowned():
    rng = np.random.RandomState(1)
    centres, buffer = rng.normal(size=(6, 12)), random_buffer(12, 32, seed=0)

    def draw(counts):
        labels = np.repeat(np.arange(6), counts)
        return (centres[labels] + 1.5 * rng.normal(size=(len(labels), 12))).astype("f4"), labels

    train, (features, labels) = draw([200, 200, 200, 10, 10, 10]), draw(100)
    default, plain = (
        (head.scores(learn(head, [3, 6], *train), features).argmax(1) == labels)[300:].mean()
        for head in (Ridge(buffer), Ridge(buffer, calibrate=False))
    )
    assert plain < 0.2 and default > 0.5


def test_gamma_has_no_cliff_and_is_the_paper_s_from_three_rows_a_column():
    def gamma(width):
        head = Ridge(random_buffer(12, 64, seed=0)[:, :width] * 4)
        return head.describe(learn(head, [3], FEATURES[:120], LABELS[:120]))["gamma"]

    assert gamma(40) == 0.1
    assert 0.3 < gamma(60) < gamma(61) < 1.15 * gamma(60)


def test_two_hundred_phases_of_any_size_compile_few_programs(caplog):
    rng, head = np.random.default_rng(0), Ridge(random_buffer(12, 24, seed=0))
    labels = np.repeat(np.arange(1, 200), rng.integers(1, 16, 199))
    labels = np.concatenate([[0, 0], labels])
    features = rng.normal(size=(len(labels), 12)).astype(np.float32)

    class Scored(Ridge):
        def learn(self, memory, phase):
            memory = super().learn(memory, phase)
            assert self.scores(memory, features[:16]).shape == (16, phase.num_classes)
            return memory

    with caplog.at_level(logging.WARNING), jax.log_compiles():
        learn(Scored(head.buffer), [*range(1, 201)], features, labels)
    assert 0 < sum("Compiling" in message for message in caplog.messages) < 60
