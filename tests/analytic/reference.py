"""Seeded rows, and the joint solution by SVD."""

import numpy as np

DIM, NUM_CLASSES, GAMMA = 21, 4, 0.1


def relu_rows(n, dim=DIM, seed=0):
    """Ill-conditioned float32 rows: a ReLU lift of a few features with a large mean."""
    random = np.random.default_rng(seed)
    features = np.abs(random.normal(size=(n, 6)))
    x = np.maximum(features @ random.uniform(-1, 1, (6, dim)), 0).astype(np.float32)
    return x, random.integers(NUM_CLASSES, size=n)


def joint_solution(x, y, weights=None, gamma=GAMMA):
    targets = np.eye(NUM_CLASSES)[y] if y.ndim == 1 else y
    root = np.ones((len(x), 1)) if weights is None else np.sqrt(np.float64(weights))[:, None]
    u, s, vt = np.linalg.svd(root * x, full_matrices=False)
    return vt.T @ ((s / (s**2 + gamma))[:, None] * (u.T @ (root * targets)))


def assert_close(actual, expected, tolerance=1e-7):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == np.float64
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)
