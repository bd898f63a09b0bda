"""Changing a stored model with one call. Each function is one command of `real-jax`.

Each opens the model anew. For many calls, keep a `Classifier`, which also documents `backbone`,
`detail` and `trust`.
"""

import functools
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from real_jax.classifier import inputs, store
from real_jax.classifier import model as models
from real_jax.classifier.embedding import digest_in
from real_jax.classifier.inputs import Classes, Photos
from real_jax.classifier.live import Change, Classifier
from real_jax.classifier.store import Folder
from real_jax.data.dataset import ClassName
from real_jax.support import files
from real_jax.support.errors import UsageError


def learn(
    model: Folder,
    images: Classes,
    *,
    backbone: Folder | None = None,
    detail: str | None = None,
    skip_unreadable: bool = False,
    trust: Collection[str] = (),
) -> Change:
    """Creates or extends the model in this folder, as `Classifier.learn` does.

    `images` is a folder with a folder for each class, a CSV file or a data frame of paths and
    labels, or `{class: images and folders}`.
    """
    classifier = Classifier(model, backbone=backbone, detail=detail, trust=trust)
    return classifier.learn(images, skip_unreadable=skip_unreadable)


def forget(
    model: Folder, photos: Photos, *, skip_unreadable: bool = False, trust: Collection[str] = ()
) -> Change:
    """Makes the model, byte for byte, what it would be had it never seen these photos."""
    return Classifier(model, trust=trust).forget(photos, skip_unreadable=skip_unreadable)


def retire(model: Folder, *classes: ClassName, trust: Collection[str] = ()) -> Change:
    """Stops predicting these classes. This is not unlearning: their photos stay in the sums."""
    return Classifier(model, trust=trust).retire(*classes)


def merge(model: Folder, *others: Folder, trust: Collection[str] = ()) -> Change:
    """Creates or extends a model with all that the others have learned."""
    if not others:
        raise UsageError(f"Name the models to merge into {model}.")
    added = functools.reduce(models.merge, (store.load(store.Location(o), trust) for o in others))
    with store.locked(folder := store.Location(model)):
        old = store.load(folder, trust, added) if store.exists(folder) else models.emptied(added)
        store.write(folder, new := models.merge(old, added))
    return Change(old.counts(), new.counts())


def info(model: Folder, *, trust: Collection[str] = ()) -> dict[str, Any]:
    """Returns what a model holds, as plain values."""
    held = store.load(folder := store.Location(model), trust)
    return {
        "format": store.stored_format(folder),
        "first_format": held.first_format,
        "backbone": held.source,
        "feature_map": held.map_digest,
        "width": held.sums.width,
        "gamma": held.ridge.gamma or "auto",
        "threshold": held.threshold,
        "images": len(held.ledger),
        "retired_images": len(held.ledger) - sum(held.counts().values()),
        "classes": held.counts(),
    }


def write_embeddings(classifier: Classifier, paths: Collection[str], output: Folder) -> int:
    """Writes `NAME.embedding` for each photo below `paths`, in the same layout, and counts them.

    It never replaces another photo's file, which may be the only means of forgetting that photo.
    """
    found = map(str, inputs.list_photos(paths))
    if not (photos := [path for path in found if not path.endswith(inputs.EMBEDDING_SUFFIX)]):
        raise UsageError("There are no photos in those folders.")
    given = (Path(files.locate(path)) for path in paths)
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in given])
    targets = [
        Path(files.locate(output), os.path.relpath(photo, root) + inputs.EMBEDDING_SUFFIX)
        for photo in photos
    ]
    contents = classifier.embed(photos)
    if taken := [
        str(target)
        for target, content in zip(targets, contents, strict=True)
        if target.exists() and digest_in(target.read_bytes(), target) != digest_in(content, target)
    ]:
        raise models.refusal("These files hold other embeddings. Choose another folder:", taken)
    for target, content in zip(targets, contents, strict=True):
        files.write_whole(target, content)
    return len(targets)
