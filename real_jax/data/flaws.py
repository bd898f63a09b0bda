"""Flaws of a data set: those that would make a score wrong are refused, and the rest counted."""

import numpy as np

from real_jax.data.dataset import Dataset, Split
from real_jax.data.images.listing import some
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

# Public data sets have a few test images that are also training images, and must still run.
_MOST_LEAKED_OVERALL = 0.05
_MOST_LEAKED_IN_A_CLASS = 0.5
_FEW = 2

_DUPLICATES = {
    "test_images_in_train": "scored image(s) are also training images",
    "repeated_test_images": "scored image(s) repeat another",
    "repeated_training_images": "training image(s) repeat another",
    "training_images_in_several_classes": "training image(s) lie in more than one class",
}


def check(dataset: Dataset, train: Split, test: Split, *, is_held_out: bool) -> dict[str, int]:
    """Refuses splits that cannot be scored fairly. Logs lesser flaws, and returns their counts."""
    _refuse_unscored_classes(dataset, test, is_held_out)
    leaked = np.isin(test.digests, train.digests)
    _refuse_leaks(dataset, test, leaked)
    duplicates = {
        "test_images_in_train": int(leaked.sum()),
        "repeated_test_images": len(test) - len(np.unique(test.digests)),
        "repeated_training_images": len(train) - len(np.unique(train.digests)),
        "training_images_in_several_classes": _count_conflicts(train),
    }
    if found := [f"{count:,} {_DUPLICATES[kind]}" for kind, count in duplicates.items() if count]:
        log.warning(f"Duplicates, all kept: {'; '.join(found)}.")
    left_out = dataset.left_out
    if phrases := left_out.describe():
        log.warning(f"Left out: {'; '.join(phrases)}.")
    return {
        **duplicates,
        "loose_images": len(left_out.loose),
        "dangling_links": len(left_out.dangling),
        "other_files": len(left_out.other),
    }


def with_left_out(dataset: Dataset, complaint: str) -> UsageError:
    """Returns an error about missing images, which names the files that may be those."""
    phrases = dataset.left_out.describe()
    return UsageError(f"{complaint} Left out: {'; '.join(phrases)}." if phrases else complaint)


def _refuse_unscored_classes(dataset: Dataset, test: Split, is_held_out: bool) -> None:
    unscored = np.setdiff1d(np.arange(len(dataset.class_names)), test.labels)
    if len(unscored):
        names = some([dataset.class_names[label] for label in unscored], most=10)
        lack = "too few different images to hold any out" if is_held_out else "no test images"
        raise with_left_out(
            dataset,
            f"{len(unscored)} class(es) have {lack}, so no score would cover them: {names}. "
            "Add images, or list the other classes in a file and give it as data.classes.",
        )


def _refuse_leaks(dataset: Dataset, test: Split, leaked: np.ndarray) -> None:
    by_class = np.bincount(test.labels, leaked)
    spoiled = by_class > np.maximum(_FEW, _MOST_LEAKED_IN_A_CLASS * np.bincount(test.labels))
    if leaked.all() or leaked.sum() > max(_FEW, _MOST_LEAKED_OVERALL * len(test)):
        how_many = f"{leaked.sum():,} of the {len(test):,} scored images"
    elif spoiled.any():
        names = [dataset.class_names[label] for label in np.flatnonzero(spoiled)]
        how_many, leaked = f"Most scored images of {some(names)}", leaked & spoiled[test.labels]
    else:
        return
    example = test.records.describe(int(test.indices[leaked][0]))
    raise UsageError(
        f"{how_many} are copies of training images, such as {example}. Remove the copies, or "
        "score a share of the training images instead, with --config.data.holdout=0.1."
    )


def _count_conflicts(split: Split) -> int:
    """The number of different images that have more than one label."""
    order = np.argsort(split.digests)
    digests, labels = split.digests[order], split.labels[order]
    return len(np.unique(digests[1:][(digests[1:] == digests[:-1]) & (labels[1:] != labels[:-1])]))
