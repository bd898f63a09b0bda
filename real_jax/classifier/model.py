"""A classifier as one value, and the pure functions that add to it and take from it."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from real_jax import analytic
from real_jax.classifier import class_statistics
from real_jax.classifier.class_statistics import places, regroup
from real_jax.classifier.ledger import Entry, Ledger
from real_jax.data.dataset import ClassName
from real_jax.features import feature_map
from real_jax.features.feature_map import FeatureMap
from real_jax.support.errors import UsageError

_FEATURE_ROUNDING = 1e-6  # How far two machines' float32 features differ, relative to their size.


class Example(NamedTuple):
    """An embedded image. `where` names it in errors, and `features` are not yet scaled."""

    where: str
    hash: int
    features: np.ndarray


@dataclasses.dataclass(frozen=True)
class Model:
    """It depends on which images it holds, and not on how they came.

    Attributes:
        feature_map: From an image to a row.
        source: Where the feature map came from, for people to read.
        gamma: The ridge penalty; None is the mean squared norm of the rows.
        ledger: The images, and the classes.
        statistics: With a column for each of `ledger.classes`.
    """

    feature_map: FeatureMap
    source: str
    gamma: float | None
    ledger: Ledger
    statistics: analytic.Statistics


def empty(mapping: FeatureMap, source: str, gamma: float | None = None) -> Model:
    if gamma is not None and not 0 < gamma < np.inf:
        raise UsageError(f"gamma must be a positive number, not {gamma}.")
    statistics = analytic.init_statistics(mapping.buffer.shape[1], 0)
    return Model(mapping, source, gamma, Ledger.of([]), statistics)


def from_features(
    mapping: FeatureMap,
    features: np.ndarray,
    names: Iterable[ClassName],
    hashes: Iterable[int],
    gamma: float | None = None,
    *,
    source: str = "a run",
) -> Model:
    """The model of these rows as they stand: like a run, it counts an image as often as it comes.

    Args:
        mapping: The feature map that gave `features`.
        features: The pooled outputs of its backbone, before scaling, [n, dim].
        names: Each row's class.
        hashes: Each row's `ledger.content_hash`.
        gamma: As in `Model`.
        source: Likewise.
    """
    model = empty(mapping, source, gamma)
    entries: list[Entry] = list(zip(map(int, hashes), model.ledger.spell(names), strict=True))
    if features.shape != (len(entries), len(mapping.buffer)):
        raise UsageError(
            f"{len(entries)} images need features of shape {len(entries), len(mapping.buffer)}, "
            f"not {features.shape}."
        )
    return _add(model, entries, features)


def learn(model: Model, examples: Sequence[Example], names: Iterable[ClassName]) -> Model:
    """Adds each image once, and refuses a second class for any."""
    held = model.ledger.entries()
    classes: dict[int, dict[ClassName, str]] = {}
    for image, name in held:
        if name is not None:
            classes.setdefault(image, {})[name] = "an image that was learned"
    new: list[tuple[Example, ClassName]] = []
    conflicts = []
    for example, name in zip(examples, model.ledger.spell(names), strict=True):
        earlier = classes.setdefault(example.hash, {})
        if not earlier:
            earlier[name] = example.where
            new.append((example, name))
        elif name not in earlier:
            other, where = next(iter(earlier.items()))
            conflicts.append(f"{example.where} in {name!r} is the same as {where} in {other!r}")
    if conflicts:
        raise refusal("An image can have one class. Remove or forget the wrong one:", conflicts)
    if not new:
        return model
    retired = {image for image, _ in held}
    model = forget(model, [example for example, _ in new if example.hash in retired])
    entries: list[Entry] = [(example.hash, name) for example, name in new]
    return _add(model, entries, np.stack([example.features for example, _ in new]))


def forget(model: Model, examples: Sequence[Example]) -> Model:
    """The model that never saw these images."""
    if not examples:
        return model
    held = model.ledger.entries()
    learned = {image for image, _ in held}
    if strangers := [example.where for example in examples if example.hash not in learned]:
        raise refusal("These images are not in the model, so nothing was forgotten:", strangers)
    features = {example.hash: example.features for example in examples}
    gone = [entry for entry in held if entry[0] in features]
    if len(gone) == len(held):
        return empty(model.feature_map, model.source, model.gamma)
    nothing = analytic.init_statistics(model.statistics.dim, model.statistics.num_classes)
    rows = np.stack([features[image] for image, _ in gone])
    removed = _accumulate(_summing(model, nothing), gone, rows)
    slack = _FEATURE_ROUNDING * analytic.mean_square_norm(removed) * len(gone) / removed.dim
    try:
        rest = analytic.subtract(
            model.statistics, dataclasses.replace(removed, rounding=np.full(removed.dim, slack))
        )
    except ValueError as error:
        raise UsageError(
            "These images now give other features than were learned, so they cannot be forgotten "
            "exactly. Forget them on the kind of device that learned them."
        ) from error
    kept = [entry for entry in held if entry[0] not in features]
    return _holding(_summing(model, rest), kept)


def retire(model: Model, names: Iterable[ClassName]) -> Model:
    """Drops these classes. Their images stay in XᵀX and in the ledger, so they can be forgotten."""
    retired = set(model.ledger.spell(names))
    if missing := sorted(map(repr, retired - set(model.ledger.classes))):
        raise UsageError(f"The model has no class {', '.join(missing)}. `info` lists its classes.")
    held = model.ledger.entries()
    return _holding(model, [(image, None if name in retired else name) for image, name in held])


def merge(a: Model, b: Model) -> Model:
    """The model of the images of both."""
    if feature_map.digest(a.feature_map) != feature_map.digest(b.feature_map):
        raise UsageError(f"The models' feature maps differ ({a.source} and {b.source}).")
    if a.gamma != b.gamma:
        raise UsageError(
            f"The models' gammas differ ({a.gamma or 'auto'} and {b.gamma or 'auto'})."
        )
    if shared := len(np.intersect1d(a.ledger.hashes, b.ledger.hashes)):
        raise UsageError(
            f"The models share {shared} image(s), which would count twice. "
            "Forget those in one of them first."
        )
    theirs = dataclasses.replace(b.ledger, classes=tuple(a.ledger.spell(b.ledger.classes)))
    both = _holding(a, a.ledger.entries() + theirs.entries())
    added = regroup(b.statistics, theirs.classes, both.ledger.classes)
    return _summing(both, analytic.merge(both.statistics, added))


def refusal(reason: str, items: Iterable[str]) -> UsageError:
    return UsageError("\n  ".join([reason, *items]))


def _add(model: Model, entries: list[Entry], features: np.ndarray) -> Model:
    grown = _holding(model, model.ledger.entries() + entries)
    return _summing(grown, _accumulate(grown, entries, features))


def _accumulate(model: Model, entries: list[Entry], features: np.ndarray) -> analytic.Statistics:
    mapping, labels = model.feature_map, places([name for _, name in entries], model.ledger.classes)
    return class_statistics.accumulate(
        model.statistics, mapping.buffer, mapping.scaling(features), labels
    )


def _holding(model: Model, entries: list[Entry]) -> Model:
    """With this ledger, and a column of statistics for each of its classes."""
    ledger = Ledger.of(entries)
    statistics = regroup(model.statistics, model.ledger.classes, ledger.classes)
    return dataclasses.replace(model, ledger=ledger, statistics=statistics)


def _summing(model: Model, statistics: analytic.Statistics) -> Model:
    """The kernel's record of rounding is dropped, as it would remember forgotten rows."""
    statistics = dataclasses.replace(statistics, rounding=np.zeros(statistics.dim))
    return dataclasses.replace(model, statistics=statistics)
