"""Choosing some of a data set's classes: ImageNet-100, or a list of the user's own."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from real_jax.data.dataset import ClassName, Split
from real_jax.data.protocol import class_order
from real_jax.data.sources import label_files
from real_jax.support import files
from real_jax.support.errors import UsageError

# Places among ImageNet's sorted WordNet ids.
IMAGENET_100 = {
    "podnet100": list(range(100)),
    "pycil100": sorted(class_order(1000, 1993)[:100].tolist()),
}


def choose(names: Sequence[ClassName], classes: str) -> list[int]:
    """Returns the places in `names` of the classes that `data.classes` selects, in its order."""
    if not classes:
        return list(range(len(names)))
    places = {label_files.composed(str(name).strip()): place for place, name in enumerate(names)}
    if classes in IMAGENET_100:
        wanted = imagenet_100(classes)
    elif files.locate(classes).is_file():
        wanted = label_files.read_class_names(classes, places)
    else:
        raise UsageError(
            f"data.classes: there is no file {classes}. Give one with a class name on each line, "
            f"or one of {', '.join(IMAGENET_100)}."
        )
    if missing := [name for name in wanted if name not in places]:
        raise UsageError(
            f"data.classes: the data set lacks {len(missing)} of the {len(wanted)} classes of "
            f"{classes}, such as {missing[0]}. Give a file with one class name a line, or "
            "--config.data.classes= for all classes."
        )
    return [places[name] for name in wanted]


def keep(split: Split, chosen: list[int]) -> Split:
    """Returns the images of the chosen classes, labelled by their place among them."""
    kept = split.take(np.isin(split.labels, chosen))
    by_label = np.argsort(chosen)
    labels = by_label[np.searchsorted(chosen, kept.labels, sorter=by_label)]
    return dataclasses.replace(kept, labels=labels)


def imagenet_100(subset: str) -> list[str]:
    """Returns the WordNet ids of one of the subsets in `IMAGENET_100`."""
    from tensorflow_datasets.datasets.imagenet2012 import imagenet_common  # Slow to import.

    wordnet_ids = sorted(imagenet_common.label_names_file().read_text().split())
    return [wordnet_ids[place] for place in IMAGENET_100[subset]]
