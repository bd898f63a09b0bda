"""Each method's loss, against a calculation image by image. Classes 0 to 2 are old, 3 to 5 new."""

import itertools

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from real_jax.incremental.fine_tuning import Layer, Step
from real_jax.incremental.rivals import joint, lucir, lwf, pass_
from tests.incremental.blobs import unit

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(6, 2, 2, 3)).astype(np.float32)
NOW, BEFORE = RNG.normal(size=(2, 12, 5)).astype(np.float32) / 3
CLASSES = np.arange(8)  # With two spare ones.


def embed(images, matrix=NOW):
    return images.reshape(len(images), -1) @ matrix


def draw_layer(*leading):
    weights, bias = RNG.normal(size=(*leading, 5, 8)), RNG.normal(size=(*leading, 1, 8))
    return Layer(weights.astype(np.float32), bias.astype(np.float32), np.float32(7))


def step_of(labels, layer, **state):
    masks = {"is_old": CLASSES < 3, "is_present": (CLASSES >= 3) & (CLASSES < 6)}
    functions = {"embed": embed, "old_embed": lambda images: embed(images, BEFORE)}
    arrays = jax.device_put({"labels": np.array(labels), "layer": layer, "state": state, **masks})
    return Step(IMAGES, key=jax.random.key(0), is_first=False, **functions, **arrays)


def test_lwf():
    labels, layer, old = [3, 4, 5, 3, 4, 5], draw_layer(), draw_layer()
    expected = [
        -log_softmax(now[3:6])[label - 3] - 3 * softmax(before[:3] / 2) @ log_softmax(now[:3] / 2)
        for now, before, label in zip(
            layer(embed(IMAGES)), old(embed(IMAGES, BEFORE)), labels, strict=True
        )
    ]
    method = lwf.LearningWithoutForgetting(None, distillation_weight=3, temperature=2)
    step = step_of(labels, layer)._replace(state={"layer": old})
    assert method.loss(step)[0] == pytest.approx(np.mean(expected), rel=1e-5)


def test_joint():
    layer = draw_layer()
    expected = -np.diag(log_softmax(layer(embed(IMAGES))[:, :6], axis=1)).mean()
    assert joint.JointTraining(None).loss(step_of(range(6), layer))[0] == pytest.approx(
        expected, rel=1e-5
    )


def test_pass():
    labels, layer = [3, 4, 5, 3, 4, 5], draw_layer(4)
    step = step_of(labels, layer, prototypes=RNG.normal(size=(8, 5)), radius=0.5)

    def surprise(features, label, turn):
        return -log_softmax(layer(features[None])[:, 0, :6] / 0.1)[turn, label]

    new, distances = [], []
    for (image, label), turn in itertools.product(zip(IMAGES, labels, strict=True), range(4)):
        turned = np.rot90(image, turn)[None]
        new.append(surprise(embed(turned)[0], label, turn))
        distances.append(np.linalg.norm(embed(turned) - embed(turned, BEFORE)))
    old = [
        surprise(*drawn, 0)
        for drawn in zip(*map(np.asarray, pass_.noisy_prototypes(step)), strict=True)
    ]
    method = pass_.PrototypeAugmentation(None, prototype_weight=2, distillation_weight=3)
    expected = np.mean(new) + 2 * np.mean(old) + 3 * np.mean(distances)
    assert method.loss(step)[0] == pytest.approx(expected, rel=1e-5)


def test_pass_draws_each_old_class_around_its_prototype():
    prototypes = RNG.normal(size=(8, 5))
    step = step_of([3] * 3000, draw_layer(4), prototypes=prototypes, radius=0.5)
    features, labels = map(np.asarray, pass_.noisy_prototypes(step))
    np.testing.assert_allclose(np.bincount(labels), [1000] * 3, rtol=0.1)
    assert np.sqrt(np.mean((features - prototypes[labels]) ** 2)) == pytest.approx(0.5, rel=0.03)


def test_lucir():
    labels, layer, old = [0, 2, 3, 3, 4, 3], draw_layer(), draw_layer()
    weights = np.hstack([old.weights[:, :3], layer.weights[:, 3:5]])  # Old classes' stay fixed.
    features = unit(embed(IMAGES))
    cosines = features @ unit(weights.T).T
    surprise = -log_softmax(7 * cosines, axis=1)[range(6), labels].mean()
    drift = 1 - (features * unit(embed(IMAGES, BEFORE))).sum(axis=1).mean()
    ranking = [
        max(0, 0.5 - cosines[i, labels[i]] + other) for i in (0, 1) for other in cosines[i, 3:]
    ]
    step = step_of(labels, layer)._replace(
        state={"layer": old}, is_present=np.isin(CLASSES, [3, 4])
    )
    expected = surprise + 5 * np.sqrt(3 / 2) * drift + np.mean(ranking)
    assert np.mean(ranking) > 0
    assert lucir.Rebalancing(None, distillation_weight=5).loss(step)[0] == pytest.approx(
        expected, rel=1e-5
    )


def test_herding_takes_the_row_that_brings_the_mean_nearest():
    rows, chosen = RNG.normal(size=(30, 4)), []
    for _ in range(8):
        others = set(range(30)) - set(chosen)
        chosen.append(
            min(others, key=lambda i: np.linalg.norm(rows[[*chosen, i]].mean(0) - rows.mean(0)))
        )
    assert lucir.herd(rows, 8).tolist() == chosen
    assert sorted(lucir.herd(rows[:3], 8)) == [0, 1, 2]
