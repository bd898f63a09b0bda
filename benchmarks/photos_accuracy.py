"""Accuracy with the default backbone on CIFAR-100 folders, from features that are made once."""

import functools
from pathlib import Path

import numpy as np
from etils import epath

from benchmarks.timing import print_table
from real_jax import analytic
from real_jax.classifier import class_statistics, inputs
from real_jax.classifier import model as models
from real_jax.classifier.embedding import Embedder
from real_jax.classifier.model import Example, Model
from real_jax.data.images import photos

IMAGES_A_CLASS = {"train": 80, "test": 100}
HELD_OUT = 20

Classes = list[list[Example]]


@functools.cache
def empty_model() -> Model:
    return models.empty(*inputs.open_feature_map(inputs.DEFAULT_BACKBONE))


def embedded(root: Path, scratch: Path, split: str, sample: int = 0) -> Classes:
    """The first images of each class by name, or a seeded random sample of them."""
    embedder, classes = Embedder(empty_model().feature_map), []
    rng = np.random.default_rng(0)
    for name, paths in photos.find_classes(epath.Path(root / split)).items():
        cache = scratch / "features" / f"{split}{sample or ''}" / f"{name}.npz"
        paths = (
            rng.permutation(paths)[:sample].tolist() if sample else paths[: IMAGES_A_CLASS[split]]
        )
        if not cache.exists():
            _, hashes, features = zip(*embedder.all_or_none(paths, False).values(), strict=True)
            cache.parent.mkdir(parents=True, exist_ok=True)
            np.savez(cache, features=features, hashes=np.array(hashes, np.uint64))
        with np.load(cache) as arrays:
            classes.append(list(map(Example, paths, arrays["hashes"].tolist(), arrays["features"])))
    return classes


def training_images(root: Path, scratch: Path, sample: int = 0) -> Classes:
    """Without the later copy of an image that is in two classes, which `learn` would refuse."""
    classes = embedded(root, scratch, "train", sample)
    by_place = sorted((pair for group in classes for pair in enumerate(group)), key=lambda p: -p[0])
    earliest = {example.hash: example for _, example in by_place}
    return [
        [example for example in group if earliest[example.hash] is example] for group in classes
    ]


def stacked(classes: Classes) -> tuple[np.ndarray, np.ndarray]:
    labels = np.repeat(np.arange(len(classes)), [len(group) for group in classes])
    return np.stack([example.features for group in classes for example in group]), labels


def learned(classes: Classes, model: Model | None = None, first_label: int = 0) -> Model:
    examples = [example for group in classes for example in group]
    return models.learn(model or empty_model(), examples, stacked(classes)[1] + first_label)


def scores(model: Model, features: np.ndarray, gamma: float | None = None) -> np.ndarray:
    """With the columns in the order of the labels."""
    weights = class_statistics.solve(model.statistics, gamma)[:, np.argsort(model.ledger.classes)]
    return class_statistics.scores(weights, model.feature_map.buffer, features)


def class_mean_predictions(train: Classes, features: np.ndarray) -> list[np.ndarray]:
    """By cosine to the mean, by cosine to the mean direction, and by distance to the mean."""

    def unit(rows: np.ndarray) -> np.ndarray:
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    groups = [stacked([group])[0] for group in train]
    means = np.stack([rows.mean(axis=0) for rows in groups])
    directions = np.stack([unit(rows).mean(axis=0) for rows in groups])
    closeness = features @ means.T - (means**2).sum(axis=1) / 2
    return [
        s.argmax(1) for s in (features @ unit(means).T, features @ unit(directions).T, closeness)
    ]


def percent(hits: np.ndarray) -> float:
    return 100 * float(np.mean(hits))


def first(classes: Classes, count: int) -> Classes:
    return [group[:count] for group in classes]


def draw_uneven(train: Classes, draw: int) -> tuple[Classes, np.ndarray]:
    """30 classes of 3 random images beside 70 of 20, and which classes are small."""
    random = np.random.default_rng(draw)
    is_small = random.permutation(len(train)) < 30
    return [
        [group[i] for i in random.permutation(len(group))[: 3 if small else 20]]
        for group, small in zip(train, is_small, strict=True)
    ], is_small


def defaults(root: Path, scratch: Path) -> None:
    """Gamma as a multiple of the mean squared row norm, and what a threshold does."""
    classes = training_images(root, scratch)
    train = first(classes, -HELD_OUT)
    features, labels = stacked([group[-HELD_OUT:] for group in classes])
    multiples = (0.1, 0.3, 1, 3, 10)

    def hits_by_gamma(chosen: Classes) -> list[np.ndarray]:
        model = learned(chosen)
        norm = analytic.mean_square_norm(model.statistics)
        return [scores(model, features, norm * m).argmax(axis=1) == labels for m in multiples]

    rows = []
    for count in (2, 5, 20, 60):
        rivals = class_mean_predictions(first(train, count), features)
        best_rival = max(percent(rival == labels) for rival in rivals)
        rows.append([count, *map(percent, hits_by_gamma(first(train, count))), best_rival])
    chosen, is_small = draw_uneven(train, 0)
    hits = hits_by_gamma(chosen)
    for name, group in (("3, beside 20", is_small[labels]), ("20, beside 3", ~is_small[labels])):
        rows.append([name, *(percent(h[group]) for h in hits), ""])
    print_table(["images a class", *(f"{m} m" for m in multiples), "class mean"], rows)

    rows, thresholds = [], (0.3, 0.4, 0.5, 0.6)
    for num_classes, count in ((10, 5), (10, 20), (10, 60), (50, 5), (50, 20), (50, 60)):
        best = scores(learned(first(train[:num_classes], count)), features).max(axis=1)
        known, others = best[labels < num_classes], best[labels >= num_classes]
        cells = (f"{percent(known < t):.0f} / {percent(others < t):.0f}" for t in thresholds)
        rows.append([num_classes, count, float(np.median(known)), *cells])
    print('Percent answered "unknown", of learned classes / of others:')
    print_table(["classes", "images a class", "median score", *map(str, thresholds)], rows)


def accuracy(root: Path, scratch: Path) -> None:
    train = training_images(root, scratch)
    features, labels = stacked(embedded(root, scratch, "test"))

    rows = []
    for count in (2, 5, 20, 35, 41, 47, 80):
        ours = scores(learned(first(train, count)), features).argmax(axis=1)
        rivals = class_mean_predictions(first(train, count), features)
        rows.append([count, *(f"{percent(p == labels):.2f}" for p in (ours, *rivals))])
    print_table(
        ["images a class", "ours", "mean, cosine", "mean direction", "mean, distance"], rows
    )


def uneven(root: Path, scratch: Path) -> None:
    """From 20 random images a class: all of them in ten calls, then some classes cut to 3."""
    train = training_images(root, scratch, sample=20)
    features, labels = stacked(embedded(root, scratch, "test"))
    model = empty_model()
    for start in np.random.default_rng(0).permutation(range(0, len(train), 10)):
        model = learned(first(train[start : start + 10], 20), model, start)
    at_once, in_ten = scores(learned(first(train, 20)), features), scores(model, features)
    rival = max(percent(p == labels) for p in class_mean_predictions(train, features))
    print(f"Top-1 {percent(at_once.argmax(axis=1) == labels):.2f}; nearest class mean {rival:.2f}")
    changed = (at_once.argmax(axis=1) != in_ten.argmax(axis=1)).sum()
    largest = np.abs(at_once - in_ten).max()
    print(f"Ten calls against one: {changed} predictions differ; scores by {largest:.0e} at most\n")

    draws = []
    for draw in range(5):
        chosen, is_small = draw_uneven(train, draw)
        ours = scores(learned(chosen), features).argmax(axis=1)
        hits = (p == labels for p in (ours, class_mean_predictions(chosen, features)[0]))
        draws.append([percent(h[g]) for h in hits for g in (is_small[labels], ~is_small[labels])])
    print_table(
        ["draw", "small", "large", "small, class mean", "large, class mean"],
        [*([i, *row] for i, row in enumerate(draws)), ["mean", *np.mean(draws, axis=0)]],
    )
