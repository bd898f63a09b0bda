"""The class-incremental protocol: the order of the classes, their phases, held-out images."""

import dataclasses

import numpy as np

from real_jax.data.dataset import ClassName, Dataset, Split
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """A data set relabelled in learning order, with each split sorted by label.

    Attributes:
        train: The images to learn.
        test: The images to score: the held-out ones, if there are any.
        class_names: In learning order.
        num_base: The number of base classes; 0 if there is no base phase.
        seen: The number of classes learned by the end of each phase.
    """

    train: Split
    test: Split
    class_names: list[ClassName]
    num_base: int
    seen: list[int]

    def base(self, split: Split) -> Split:
        return split.take(split.labels < self.num_base)


def class_order(num_classes: int, seed: int | None) -> np.ndarray:
    if seed is None:
        return np.arange(num_classes)
    return np.random.RandomState(seed).permutation(num_classes)


def count_base(num_classes: int, base_share: float) -> int:
    return int(base_share * num_classes + 0.5)


def classes_seen(num_classes: int, num_base: int, phases: int) -> list[int]:
    """Where the new classes do not divide evenly, the earlier phases get one more."""
    num_new = num_classes - num_base
    if phases > num_new or (phases == 0 and num_new > 0):
        raise UsageError(
            f"phases is {phases}, but {num_new} classes are left after {num_base} base classes. "
            f"Set phases from {min(1, num_new)} to {num_new}, or change data.base_share."
        )
    sizes = [num_new // phases + (phase < num_new % phases) for phase in range(phases)]
    return np.cumsum([num_base, *sizes] if num_base else sizes).tolist()


def plan(
    dataset: Dataset, *, order_seed: int | None, base_share: float, phases: int, holdout: float
) -> Curriculum:
    num_classes = len(dataset.class_names)
    num_base = count_base(num_classes, base_share)
    seen = classes_seen(num_classes, num_base, phases)
    train, test = _hold_out(dataset.train, holdout) if holdout else (dataset.train, dataset.test)
    if test is None:
        raise UsageError(
            "The data set has no test images. Add test/<class>/ or val/<class>/, "
            "or score a share of the training images with --config.data.holdout=0.1."
        )
    order = class_order(num_classes, order_seed)
    train, test = _relabel(train, order), _relabel(test, order)
    if not (test.labels < seen[0]).any():
        raise UsageError("The first phase's classes have no test or held-out images to score.")
    return Curriculum(train, test, [dataset.class_names[i] for i in order], num_base, seen)


def _hold_out(split: Split, share: float) -> tuple[Split, Split]:
    """Chosen by digest, so that a class's choice depends on no other and copies stay together."""
    held = np.zeros(len(split), bool)
    by_label = np.argsort(split.labels, kind="stable")
    for rows in np.split(by_label, np.flatnonzero(np.diff(split.labels[by_label])) + 1):
        count = min(max(1, round(share * len(rows))), len(rows) - 1)
        held[rows] = split.digests[rows] < np.sort(split.digests[rows])[count]
    return split.take(~held), split.take(held)


def _relabel(split: Split, order: np.ndarray) -> Split:
    labels = np.argsort(order)[split.labels].astype(np.int32)
    return dataclasses.replace(split, labels=labels).take(np.argsort(labels, kind="stable"))
