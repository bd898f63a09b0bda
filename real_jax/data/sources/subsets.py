"""Choosing some of a data set's classes: ImageNet-100, or a list of the user's own."""

import dataclasses
import difflib
import unicodedata
from collections.abc import Sequence

import numpy as np

from real_jax.data.dataset import ClassName, Split
from real_jax.data.protocol import class_order
from real_jax.support import files
from real_jax.support.errors import UsageError

# Places among ImageNet's sorted WordNet ids.
IMAGENET_100 = {
    "podnet100": list(range(100)),
    "pycil100": sorted(class_order(1000, 1993)[:100].tolist()),
}


def choose(names: Sequence[ClassName], classes: str) -> list[int]:
    """The places in `names` of the classes that `data.classes` selects, in its order."""
    if not classes:
        return list(range(len(names)))
    wanted = imagenet_100(classes) if classes in IMAGENET_100 else _read_list(classes)
    places = {_composed(str(name)): place for place, name in enumerate(names)}
    if missing := [name for name in wanted if name not in places]:
        nearest = difflib.get_close_matches(missing[0], places, n=1, cutoff=0)[0]
        raise UsageError(
            f"data.classes: the data set lacks {len(missing)} of the {len(wanted)} classes of "
            f"{classes}, such as {missing[0]!r}; its nearest name is {nearest!r}. Give a file "
            "with one class name a line, or --config.data.classes= for all classes."
        )
    return [places[name] for name in wanted]


def keep(split: Split, chosen: list[int]) -> Split:
    """The images of the chosen classes, labelled by their place among them."""
    kept = split.take(np.isin(split.labels, chosen))
    by_label = np.argsort(chosen)
    labels = by_label[np.searchsorted(chosen, kept.labels, sorter=by_label)]
    return dataclasses.replace(kept, labels=labels)


def imagenet_100(subset: str) -> list[str]:
    from tensorflow_datasets.datasets.imagenet2012 import imagenet_common  # Slow to import.

    wordnet_ids = sorted(imagenet_common.label_names_file().read_text().split())
    return [wordnet_ids[place] for place in IMAGENET_100[subset]]


def _read_list(path: str) -> list[str]:
    try:
        text = files.locate(path).read_bytes().decode("utf-8-sig")
    except OSError:
        raise UsageError(
            f"data.classes: cannot read a file {path}. Give one with a class name on each line, "
            f"or one of {', '.join(IMAGENET_100)}."
        ) from None
    except UnicodeDecodeError:
        raise UsageError(f"data.classes: {path} is not UTF-8 text. Save it as that.") from None
    lines: dict[str, int] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if (name := _composed(line)) and lines.setdefault(name, number) != number:
            raise UsageError(f"{path} names {name!r} on line {lines[name]} and on line {number}.")
    if not lines:
        raise UsageError(f"data.classes: {path} names no class.")
    return list(lines)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())
