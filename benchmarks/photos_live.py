"""One photo at a time through an open `Classifier`, and one row through the estimator."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import real_jax
from benchmarks.photos_accuracy import learned
from benchmarks.timing import print_table
from real_jax import runtime
from real_jax.classifier import inputs, store

ROUNDS = 7


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def live(folder: Path, scratch: Path) -> None:
    """The photos that the model starts with are random features, which cost the same to hold."""
    runtime.use_compilation_cache()
    photos, random, rows = inputs.list_photos(folder), np.random.default_rng(0), []
    for count in (100, 10_000):
        features, labels = random.normal(size=(count, 384)), np.arange(count) % 100
        with tempfile.TemporaryDirectory(dir=scratch) as model:
            store.create(model, learned(features, labels).model)
            classifier = real_jax.Classifier(model)
            classifier.predict(photos[:1])
            times = [
                [seconds(classifier.learn, [photo], [number])]
                + [seconds(classifier.predict, [photo]) for _ in range(2)]
                for number, photo in enumerate(photos[:ROUNDS])
            ]
        learning, solving, predicting = np.median(times, axis=0)
        rows.append([count, predicting, learning, learning / predicting, solving])
    print_table(["photos", "predict, s", "learn, s", "ratio", "first predict after it, s"], rows)

    estimator = real_jax.AnalyticClassifier().fit(features[:1000], labels[:1000])
    fits = [seconds(estimator.partial_fit, features[[n]], labels[[n]]) for n in range(ROUNDS)]
    predictions = [seconds(estimator.predict, features[:1]) for _ in range(2)]
    header = ["one-row partial_fit, s", "first predict after it, s", "later ones, s"]
    print_table(header, [[float(np.median(fits)), *predictions]])
