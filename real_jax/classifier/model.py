"""A classifier as one value, and the pure functions that add to it and take from it."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from real_jax.classifier import grid
from real_jax.classifier import sums as summing
from real_jax.classifier.ledger import Example, Ledger, match_names
from real_jax.classifier.scoring import Ridge, expand, unit_size
from real_jax.classifier.sums import NO_COLUMN, Sums
from real_jax.data.dataset import ClassName
from real_jax.features import feature_map
from real_jax.features.feature_map import FeatureMap
from real_jax.support.errors import UsageError

_MOST_LISTED = 50
_FORMAT_1_SLACK = 1e-5  # Of a sum of squares: how far two machines' float32 features can move it.


@dataclasses.dataclass(frozen=True)
class Model:
    """A classifier of photos. It depends on which photos it holds, and not on how they came.

    Attributes:
        feature_map: From an image to features, and the buffer.
        map_digest: The feature map's digest.
        source: Where the feature map came from, for people to read.
        ridge: How features become scores.
        step: The step of the grid that features are rounded to.
        columns: The class of each column of the sums, sorted as text. A retired class has no name
            and comes last.
        ledger: The photos.
        sums: The sums of their rows.
        threshold: The score below which the answer is "unknown", if one was fitted.
        first_format: The format that it began in. One of format 1 decodes photos as 0.1.0 did.
    """

    feature_map: FeatureMap
    map_digest: str
    source: str
    ridge: Ridge
    step: float
    columns: tuple[ClassName | None, ...]
    ledger: Ledger
    sums: Sums
    threshold: float | None = None
    first_format: int = 2

    @property
    def reading(self) -> tuple[str, int]:
        """A value that two models share only if they give each photo the same features."""
        return self.map_digest, self.first_format

    @functools.cached_property
    def classes(self) -> tuple[ClassName, ...]:
        """The classes that it predicts, which are its first columns."""
        return tuple(name for name in self.columns if name is not None)

    def counts(self) -> dict[ClassName, int]:
        """Returns the number of photos in each class."""
        return dict(zip(self.classes, map(int, self.sums.counts), strict=False))

    def classes_of(self, example: Example) -> list[ClassName]:
        """Returns the classes that hold this photo: none if it is new or retired."""
        labels = self.ledger.labels[self.ledger.find(example)]
        return [self.classes[label] for label in labels if 0 <= label < len(self.classes)]


class Skipped(NamedTuple):
    """What `learn` passed over: a number of copies, and a sentence for each disputed photo."""

    copies: int
    conflicts: list[str]


def empty(
    mapping: FeatureMap, source: str, ridge: Ridge | None = None, step: float = grid.UNIT_STEP
) -> Model:
    """Returns a model of no photos."""
    dim, width = mapping.buffer.shape
    ledger, digest = Ledger.without_grid([], [], dim), feature_map.digest(mapping)
    return Model(mapping, digest, source, ridge or Ridge(), step, (), ledger, Sums.empty(width))


def emptied(model: Model) -> Model:
    """Returns a model of no photos that can be merged with this one."""
    ledger, sums = model.ledger.take(np.arange(0)), Sums.empty(model.sums.width)
    return dataclasses.replace(model, columns=(), ledger=ledger, sums=sums, threshold=None)


def from_features(
    mapping: FeatureMap,
    features: np.ndarray,
    names: Iterable[ClassName],
    digests: Sequence[bytes],
    gamma: float,
    calibrate: bool | None,
) -> Model:
    """Returns the model that scores as a run's ridge head does, to within the grid's rounding.

    Like a run, it counts an image as often as it comes.

    Args:
        mapping: The feature map that gave `features`.
        features: The backbones' outputs before scaling, [n, dim].
        names: Each row's class.
        digests: Each row's `Example.digest`.
        gamma: The run's ridge penalty.
        calibrate: The run's choice of calibration.
    """
    ridge = Ridge(unit_features=False, gamma=gamma, gamma_share=0.0, calibrate=calibrate)
    sample = mapping.scaling(features[:: 1 + len(features) // 10_000])
    step = grid.step_for(float(np.sqrt(np.mean(np.square(sample)))))
    examples = [Example("", *pair) for pair in zip(digests, features, strict=True)]
    return _add(empty(mapping, "a run", ridge, step), examples, match_names(names, ()))


def learn(
    model: Model, examples: Sequence[Example], names: Iterable[ClassName]
) -> tuple[Model, Skipped]:
    """Adds each new photo once. One that is given two classes is left as it was."""
    by_photo: dict[bytes, list[tuple[Example, ClassName]]] = {}
    for example, name in zip(examples, match_names(names, model.classes), strict=True):
        by_photo.setdefault(example.digest, []).append((example, name))
    new, copies, conflicts = [], 0, []
    for given in by_photo.values():
        first, name = given[0]
        held = model.classes_of(first)
        places = {other: f"{example.where} in {other!r}" for example, other in reversed(given)}
        if held and places.keys() - held:
            disputed = " and ".join(places[other] for other in places if other not in held)
            conflicts.append(f"{disputed} is a photo that the model holds in {held[0]!r}")
        elif not held and len(places) > 1:
            conflicts.append(" is the same photo as ".join(sorted(places.values())))
        elif held or first.features is None:
            copies += len(given)
        else:
            copies += len(given) - 1
            new.append((first, name))
    if new:
        retired = [example for example, _ in new if len(model.ledger.find(example))]
        model = _add(forget(model, retired), *zip(*new, strict=True))
    return model, Skipped(copies, conflicts)


def forget(model: Model, examples: Sequence[Example]) -> Model:
    """Returns the model that never saw these photos."""
    found = [model.ledger.find(example) for example in examples]
    if missing := [e.where for e, entries in zip(examples, found, strict=True) if not len(entries)]:
        raise refusal("These images are not in the model, which is unchanged:", missing)
    gone = {int(entry): e for e, entries in zip(examples, found, strict=True) for entry in entries}
    if not gone:
        return model
    if len(gone) == len(model.ledger):
        return dataclasses.replace(emptied(model), threshold=model.threshold)
    entries, photos = np.array([*gone]), [*gone.values()]

    def parts() -> Iterator[summing.Chunk]:
        for part in summing.chunks(len(entries)):
            rows = held_rows(model, entries[part], photos[part])
            yield rows, model.ledger.labels[entries[part]], np.ones(len(rows))

    sums = summing.add(model.sums, parts(), sign=-1)
    if not model.ledger.checksums[entries].all():
        before = model.sums.squares
        if (sums.squares < -_FORMAT_1_SLACK * (before + before.mean())).any():
            raise _other_features(example.where for example in photos)
        sums = round_sums(sums, model.step)
    ledger = model.ledger.take(~np.isin(np.arange(len(model.ledger)), entries))
    return _with_columns(dataclasses.replace(model, ledger=ledger, sums=sums), model.columns)


def relabel(model: Model, examples: Sequence[Example], names: Iterable[ClassName]) -> Model:
    """Moves photos that the model holds to these classes."""
    names = match_names(names, model.classes)
    moved, skipped = learn(forget(model, examples), examples, names)
    if skipped.conflicts:
        raise refusal("A photo can have one class, so the model is unchanged:", skipped.conflicts)
    return moved


def rename(model: Model, old: ClassName, new: ClassName) -> Model:
    """Gives a class another name. If that is a class already, the two become one."""
    (old,), (new,) = _existing(model, [old]), match_names([new], model.classes)
    return _with_columns(model, [new if name == old else name for name in model.columns])


def retire(model: Model, names: Iterable[ClassName]) -> Model:
    """Drops these classes' names. Their photos stay in the sums, so they can be forgotten."""
    retired = _existing(model, names)
    return _with_columns(model, [None if name in retired else name for name in model.columns])


def merge(a: Model, b: Model) -> Model:
    """Returns the model of the photos of both, with the threshold of `a`."""
    if a.map_digest != b.map_digest:
        raise UsageError(f"The models' feature maps differ ({a.source} and {b.source}).")
    if (a.ridge, a.step, a.first_format) != (b.ridge, b.step, b.first_format):
        raise UsageError(
            "The models were made with different settings, by different releases or runs. "
            "To learn apart and merge later, give one model as the other's --backbone."
        )
    if shared := len(np.intersect1d(a.ledger.hashes, b.ledger.hashes)):
        raise UsageError(
            f"The models share {shared} image(s), which would count twice. "
            "Forget those in one of them first."
        )
    theirs = _with_labels(b.ledger, np.arange(len(b.columns)) + len(a.columns))
    both = dataclasses.replace(a, ledger=a.ledger.join(theirs), sums=summing.merge(a.sums, b.sums))
    retired = b.columns[len(b.classes) :]
    return _with_columns(both, [*a.columns, *match_names(b.classes, a.classes), *retired])


def scaled_features(model: Model, examples: Sequence[Example]) -> np.ndarray:
    """Returns the examples' features after the feature map's scaling, as float64 [n, dim]."""
    features = model.feature_map.scaling(np.array([e.features for e in examples])).astype(float)
    if not (is_finite := np.isfinite(features).all(axis=1)).all():
        faulty = (example.where for example in compress(examples, ~is_finite))
        raise refusal("The backbone gives NaN or infinity for these images:", faulty)
    return features


def held_rows(model: Model, entries: np.ndarray, examples: Sequence[Example]) -> np.ndarray:
    """Returns the rows that these entries of the ledger added to the sums, from their photos."""
    ledger, digests = model.ledger.take(entries), [example.digest for example in examples]
    features = _in_steps(model, examples)
    steps = grid.recover(features, ledger.low_bits, digests)
    is_on_grid = ledger.checksums != 0
    if (is_wrong := is_on_grid & (grid.checksums(steps, digests) != ledger.checksums)).any():
        raise _other_features(example.where for example in compress(examples, is_wrong))
    buffer = model.feature_map.buffer
    rows = grid.rows(steps, buffer, model.step)
    rows[~is_on_grid] = expand(features[~is_on_grid] * model.step, buffer, unit_features=False)
    return rows


def round_sums(sums: Sums, step: float) -> Sums:
    """Puts the sums of format 1 on the grid, so that later photos come and go without a trace."""
    fine = grid.product_step(step)
    # Adding 0 turns -0 into 0, which has other bytes.
    gram, cross = (np.rint(array / fine) * fine + 0 for array in (sums.gram, sums.cross))
    return dataclasses.replace(sums, gram=gram, cross=cross)


def refusal(reason: str, items: Iterable[str]) -> UsageError:
    """Returns an error that lists the items, or the first few of very many."""
    lines = list(items)
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED:,} more"]
    return UsageError("\n  ".join([reason, *lines]))


def _add(model: Model, examples: Sequence[Example], names: Sequence[ClassName]) -> Model:
    columns = (*model.columns, *set(names).difference(model.classes))
    column_of = {name: column for column, name in enumerate(columns)}
    labels = np.array([column_of[name] for name in names], np.int32)
    bits, checksums = [], []

    def parts() -> Iterator[summing.Chunk]:
        for part in summing.chunks(len(examples)):
            digests = [example.digest for example in examples[part]]
            steps = np.rint(_in_steps(model, examples[part]))
            bits.append(grid.low_bits(steps, digests))
            checksums.append(grid.checksums(steps, digests))
            rows = grid.rows(steps, model.feature_map.buffer, model.step)
            yield rows, labels[part], np.ones(len(rows))

    grown = summing.move_columns(model.sums, np.arange(len(model.columns)), len(columns))
    sums = summing.add(grown, parts())
    hashes = np.array([example.hash for example in examples], np.uint64)
    new = Ledger(hashes, labels, np.concatenate(bits), np.concatenate(checksums))
    return _with_columns(
        dataclasses.replace(model, ledger=model.ledger.join(new), sums=sums), columns
    )


def _in_steps(model: Model, examples: Sequence[Example]) -> np.ndarray:
    """The features that the buffer multiplies, in steps of the grid and not yet rounded."""
    features = scaled_features(model, examples)
    return (unit_size(features) if model.ridge.unit_features else features) / model.step


def _with_columns(model: Model, names: Sequence[ClassName | None]) -> Model:
    """Names the columns anew, joins those of one name, drops the empty ones, and sorts them."""
    used, first_entries = np.unique(model.ledger.labels, return_index=True)
    by_first_photo = [column for column in used[np.argsort(first_entries)] if column != NO_COLUMN]
    classes = sorted({names[column] for column in by_first_photo} - {None}, key=str)
    retired = [column for column in by_first_photo if names[column] is None]
    place = {name: index for index, name in enumerate(classes)}
    destinations = np.array([place.get(name, NO_COLUMN) for name in names], int)
    destinations[retired] = len(classes) + np.arange(len(retired))
    columns = (*classes, *[None] * len(retired))
    sums = summing.move_columns(model.sums, destinations, len(columns))
    ledger = _with_labels(model.ledger, destinations)
    return dataclasses.replace(model, columns=columns, ledger=ledger, sums=sums)


def _with_labels(ledger: Ledger, destinations: np.ndarray) -> Ledger:
    labels = np.append(destinations, NO_COLUMN)[ledger.labels]  # NO_COLUMN picks the last.
    return dataclasses.replace(ledger, labels=labels.astype(np.int32))


def _existing(model: Model, names: Iterable[ClassName]) -> list[ClassName]:
    matched = match_names(names, model.classes)
    if missing := [repr(name) for name in matched if name not in model.classes]:
        raise UsageError(f"The model has no class {', '.join(missing)}. `info` lists its classes.")
    return matched


def _other_features(places: Iterable[str]) -> UsageError:
    return refusal(
        "These images now give other features than were learned, so their rows cannot be made "
        "again. Use the kind of device that learned them, or their `real-jax embed` files:",
        places,
    )
