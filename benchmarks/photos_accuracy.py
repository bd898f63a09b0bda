"""Accuracy, calibration and wrong labels with the default backbone, from features made once."""

import dataclasses
import functools
import hashlib
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from real_jax.classifier import backbones, evaluation
from real_jax.classifier import model as models
from real_jax.classifier.embedding import Reader
from real_jax.classifier.ledger import Example
from real_jax.classifier.live import Snapshot
from real_jax.data.images import listing

Labelled = tuple[np.ndarray, np.ndarray]  # Features and labels.


@functools.cache
def empty_model() -> Snapshot:
    model = backbones.empty_model(None, None, ())
    return Snapshot(model, Reader(model), None)


def embedded(folder: Path, scratch: Path, part: slice, shuffle: bool = False) -> Labelled:
    """A part of each class's photos, by name or in a seeded random order."""
    groups = []
    for label, (name, paths) in enumerate(listing.list_classes(folder)[0].items()):
        chosen = (np.random.RandomState(label).permutation(paths).tolist() if shuffle else paths)[
            part
        ]
        cache = scratch / f"{folder.parent.name}-{folder.name}-{part.start}-{part.stop}/{name}.npy"
        if not cache.exists():
            examples = empty_model().reader.read_all(chosen, skip_unreadable=False)
            cache.parent.mkdir(exist_ok=True)
            np.save(cache, [example.features for example in examples.values()])
        groups.append(np.load(cache))
    return np.concatenate(groups), np.repeat(np.arange(len(groups)), [*map(len, groups)])


def first(labelled: Labelled, count: int) -> Labelled:
    features, labels = labelled
    rows = np.concatenate([np.flatnonzero(labels == label)[:count] for label in np.unique(labels)])
    return features[rows], labels[rows]


def as_examples(features: np.ndarray) -> list[Example]:
    return [Example("", hashlib.sha256(row.tobytes()).digest(), row) for row in features]


def learned(features: np.ndarray, labels: np.ndarray) -> Snapshot:
    model, _ = models.learn(empty_model().model, as_examples(features), labels)
    return dataclasses.replace(empty_model(), model=model)


def with_share(known: Snapshot, share: float) -> Snapshot:
    ridge = dataclasses.replace(known.model.ridge, gamma_share=share)
    return dataclasses.replace(known, model=dataclasses.replace(known.model, ridge=ridge))


def evaluated(known: Snapshot, features: np.ndarray, labels: np.ndarray) -> evaluation.Evaluation:
    embeddings = [*map(known.reader.encode, as_examples(features))]
    return evaluation.evaluate_photos(known, embeddings, labels.tolist(), -np.inf)


def calibration_error(evaluated: evaluation.Evaluation) -> float:
    """The mean gap between probability and accuracy, over 15 equal bins."""
    probabilities = np.array([result.prediction.probability for result in evaluated.results])
    excess = probabilities - [result.is_right for result in evaluated.results]
    bins = (15 * probabilities).astype(int).clip(max=14)
    return float(np.abs(np.bincount(bins, excess)).sum() / len(bins))


def swaps_found(features: np.ndarray, labels: np.ndarray) -> float:
    """With 5% of the labels swapped, the percentage of those among the first 10% flagged."""
    random, count = np.random.default_rng(0), labels.max() + 1
    is_swapped = random.permutation(len(labels)) < len(labels) // 20
    given = (labels + is_swapped * random.integers(1, count, len(labels))) % count
    found = evaluated(learned(features, given), features, given)
    swapped = {empty_model().reader.encode(e) for e in as_examples(features[is_swapped])}
    flagged = {result.photo for result in found.suspects[: len(labels) // 10]}
    return 100 * len(swapped & flagged) / len(swapped)


def rejected(train: Labelled, held_out: Labelled) -> tuple[float, float]:
    """With every other class learned, and a 5% threshold fitted on the learned photos."""
    half = tuple(array[train[1] % 2 == 0] for array in train)
    known = learned(*half)
    threshold = evaluation.choose_threshold(evaluated(known, *half).results, 0.05).threshold
    is_rejected = known.scores(as_examples(held_out[0])).max(axis=1) < threshold
    return tuple(100 * is_rejected[held_out[1] % 2 == rest].mean() for rest in (0, 1))


def defaults(data: Path, scratch: Path) -> None:
    """On grocery's validation split, and on CIFAR-100 training images that were not learned."""
    grocery, cifar = data / "grocery", data / "cifar100" / "train"
    sets = {
        "Grocery": [embedded(grocery / split, scratch, slice(None)) for split in ("train", "val")],
        "CIFAR-100": [embedded(cifar, scratch, slice(*p), True) for p in ((20,), (20, 30))],
    }
    shares, rows = (0.01, 0.03, 0.1, 0.3, 1, 3), []
    for name, (photos, held_out) in sets.items():
        for count in (2, 5, 10, 20):
            known = learned(*(train := first(photos, count)))
            result = evaluated(known, *held_out)
            best = max(evaluated(with_share(known, share), *held_out).top1 for share in shares)
            checks = [swaps_found(*train), *rejected(train, held_out)]
            rows.append([name, count, result.top1, best, calibration_error(result), *checks])
    header = ["data", "photos a class", "top-1", "at the best γ", "calibration error"]
    print_table([*header, "swaps found", "known rejected", "others rejected"], rows)


def accuracy(data: Path, scratch: Path) -> None:
    """On grocery's test split."""
    photos = embedded(data / "grocery" / "train", scratch, slice(0, 10))
    test = embedded(data / "grocery" / "test", scratch, slice(0, None))
    results = {count: evaluated(learned(*first(photos, count)), *test) for count in (2, 5, 10)}
    rows = ([count, result.top1, calibration_error(result)] for count, result in results.items())
    print_table(["photos a class", "top-1", "calibration error"], rows)
