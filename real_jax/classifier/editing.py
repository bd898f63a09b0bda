"""Changing a stored model: learn, forget, retire and merge."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from real_jax.classifier import inputs, store
from real_jax.classifier import model as models
from real_jax.classifier.class_statistics import NO_CLASS
from real_jax.classifier.embedding import Embedder
from real_jax.classifier.ledger import Ledger
from real_jax.classifier.model import Model
from real_jax.classifier.store import Folder
from real_jax.data.dataset import ClassName
from real_jax.features import feature_map
from real_jax.features.feature_map import FeatureMap
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Change:
    """The number of images in each class, before and after."""

    before: dict[ClassName, int]
    after: dict[ClassName, int]


def learn(
    model: Folder,
    images: inputs.Classes,
    *,
    backbone: Folder | None = None,
    skip_unreadable: bool = False,
) -> Change:
    """Creates or extends a model. An image that it already holds is not counted again.

    Args:
        model: Its folder.
        images: A folder with a folder for each class, or `{class: photos and folders}`.
        backbone: A hub name, a folder of pretrained weights, a run's workdir or another model.
            A new model takes `facebook/dinov2-small` by default, and an old one keeps its own.
        skip_unreadable: Whether to go on without the files that cannot be read.
    """
    store.check_usable(model)
    paths, given = zip(*inputs.list_classes(images, model), strict=True)
    if store.exists(model):
        known = store.load_solution(model)
        mapping, source, ledger = known.feature_map, known.source, known.ledger
        if backbone is not None:
            _check_same_map(model, known, *inputs.open_feature_map(backbone))
    else:
        mapping, source = inputs.open_feature_map(backbone or inputs.DEFAULT_BACKBONE)
        ledger = Ledger.of([])
    names, held = ledger.spell(given), set(ledger.entries())
    examples = Embedder(mapping).all_or_none(
        paths, skip_unreadable, lambda index, image: (image, names[index]) not in held
    )

    def extend(old: Model | None) -> Model:
        old = old or models.empty(mapping, source)
        _check_same_map(model, old, mapping, source)
        return models.learn(old, list(examples.values()), [names[index] for index in examples])

    return _apply(model, extend)


def forget(model: Folder, photos: inputs.Paths, *, skip_unreadable: bool = False) -> Change:
    """Makes the model what it would be had it never seen these photos."""
    known = store.load_solution(model)
    if not (paths := inputs.list_photos(photos)):
        raise UsageError("There are no photos to forget in those folders.")
    examples = Embedder(known.feature_map).all_or_none(paths, skip_unreadable)

    def remove(old: Model | None) -> Model:
        old = old or store.load(model)
        _check_same_map(model, old, known.feature_map, known.source)
        return models.forget(old, list(examples.values()))

    return _apply(model, remove)


def retire(model: Folder, *classes: ClassName) -> Change:
    """Stops predicting these classes. This is not unlearning: their images stay in the sums."""
    store.check_exists(model)
    return _apply(model, lambda old: models.retire(old or store.load(model), classes))


def merge(model: Folder, *others: Folder) -> Change:
    """Creates or extends a model with all that the others have learned."""
    if not others:
        raise UsageError(f"Name the models to merge into {model}.")
    added = functools.reduce(models.merge, map(store.load, others))
    return _apply(model, lambda old: models.merge(old, added) if old else added)


def info(model: Folder) -> dict[str, Any]:
    """What a model holds, as plain values."""
    solution = store.load_solution(model)
    return {
        "format": store.FORMAT,
        "backbone": solution.source,
        "feature_map": feature_map.digest(solution.feature_map),
        "width": len(solution.weights),
        "gamma": solution.gamma or "auto",
        "images": len(solution.ledger.hashes),
        "retired_images": int((solution.ledger.labels == NO_CLASS).sum()),
        "classes": solution.ledger.counts(),
    }


def _apply(model: Folder, change: Callable[[Model | None], Model]) -> Change:
    before: dict[ClassName, int] = {}

    def observed(old: Model | None) -> Model:
        before.update(old.ledger.counts() if old else {})
        return change(old)

    return Change(before, store.update(model, observed).ledger.counts())


def _check_same_map(
    folder: Folder, held: Model | store.Solution, mapping: FeatureMap, source: str
) -> None:
    if feature_map.digest(held.feature_map) != feature_map.digest(mapping):
        raise UsageError(
            f"{folder} was learned with {held.source}, and the weights or settings of {source} are "
            "not those that it holds. Leave --backbone out, or learn a new model."
        )
