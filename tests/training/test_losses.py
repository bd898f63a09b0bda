"""Each loss and its gradient against NumPy, with the gradient worked out by hand."""

import jax
import numpy as np
import pytest

from real_jax.training import losses

RNG = np.random.default_rng(0)
VIEWS = RNG.normal(size=(2, 6, 5)).astype(np.float32)
LABELS = np.array([0, 2, 1, 1, 0, 2])
A, B, T = (RNG.normal(size=(5, 3)).astype(np.float32) for _ in range(3))


def evaluate(loss, **options):
    """For the network x -> (x A, x B): the loss, its metrics, and its gradients by A and B."""

    def objective(a, b):
        return loss(lambda x: (x @ a, x @ b), VIEWS, LABELS, **options)

    (value, metrics), gradients = jax.value_and_grad(objective, (0, 1), has_aux=True)(A, B)
    return value, metrics, *gradients


def cross_entropy(logits):
    targets = np.eye(3)[LABELS]
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    return -(targets * np.log(p)).sum(1).mean(), (p - targets) / len(p)


def negative_cosine(a, b):
    norm_a, norm_b = (np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    cosine = (a * b).sum(1, keepdims=True) / norm_a / norm_b
    return -cosine.mean(), -(b / norm_a / norm_b - cosine * a / norm_a**2) / len(a)


def test_supervised():
    value, metrics, _, by_b = evaluate(losses.supervised)
    expected, slope = cross_entropy(VIEWS[0] @ B)
    np.testing.assert_allclose(value, expected, rtol=1e-5)
    np.testing.assert_allclose(by_b, VIEWS[0].T @ slope, atol=1e-5)
    assert metrics["top1"] == pytest.approx(100 * np.mean((VIEWS[0] @ B).argmax(1) == LABELS))


def test_simsiam_stops_the_gradient_of_the_projection():
    value, _, by_a, by_b = evaluate(losses.simsiam)
    first, slope1 = negative_cosine(VIEWS[0] @ B, VIEWS[1] @ A)
    second, slope2 = negative_cosine(VIEWS[1] @ B, VIEWS[0] @ A)
    np.testing.assert_allclose(value, (first + second) / 2, atol=1e-6)
    np.testing.assert_allclose(by_b, (VIEWS[0].T @ slope1 + VIEWS[1].T @ slope2) / 2, atol=1e-5)
    assert not by_a.any()


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_with_three_views_each_is_compared_with_the_mean_of_the_others():
    views = RNG.normal(size=(3, 6, 5)).astype(np.float32)
    others, z = [[1, 2], [0, 2], [0, 1]], unit(views @ A)
    value, _ = losses.simsiam(lambda x: (x @ A, x @ B), views, LABELS)
    terms = [negative_cosine(views[v] @ B, views[o].mean(0) @ A)[0] for v, o in enumerate(others)]
    np.testing.assert_allclose(value, np.mean(terms), atol=1e-6)

    value, _ = losses.contrastive(lambda x: (x @ A, None), views, LABELS, temperature=0.5)
    odds = [np.exp(z[v] @ unit(z[o].mean(0)).T / 0.5) for v, o in enumerate(others)]
    np.testing.assert_allclose(value, np.mean([-np.log(np.diag(e) / e.sum(1)) for e in odds]), 1e-5)


def test_red():
    value, metrics, by_a, by_b = evaluate(losses.red, teacher=lambda x: x @ T, teacher_weight=0.4)
    distance, feature_slope = negative_cosine(VIEWS[0] @ A, VIEWS[0] @ T)
    entropy, logit_slope = cross_entropy(VIEWS[0] @ B)
    np.testing.assert_allclose(value, 0.4 * distance + 0.6 * entropy, rtol=1e-5)
    np.testing.assert_allclose(metrics["teacher_cosine"], -distance, atol=1e-6)
    np.testing.assert_allclose(by_a, 0.4 * VIEWS[0].T @ feature_slope, atol=1e-5)
    np.testing.assert_allclose(by_b, 0.6 * VIEWS[0].T @ logit_slope, atol=1e-5)


def test_red_sends_no_gradient_to_the_teacher():
    def objective(t):
        options = {"teacher": lambda x: x @ t, "teacher_weight": 0.4}
        return losses.red(lambda x: (x @ A, x @ B), VIEWS, LABELS, **options)[0]

    assert not jax.grad(objective)(T).any()


def test_spread_tells_collapse_from_health():
    views = RNG.normal(size=(2, 256, 32)).astype(np.float32)
    _, healthy = losses.simsiam(lambda x: (x, x), views, None)
    _, collapsed = losses.simsiam(lambda x: (1 + 0.01 * x, x), views, None)
    _, rounding_noise = losses.simsiam(lambda x: (1e-3 * x, x), views, None)
    assert rounding_noise["spread"] < 0.02
    assert healthy["spread"] > 0.95
    assert collapsed["spread"] < 0.02


def test_a_row_of_zero_features_has_a_finite_gradient():
    assert np.isfinite(jax.grad(losses.cosine)(np.zeros((2, 3)), np.ones((2, 3)))).all()
