"""The class-incremental protocol: the order of the classes, and the images of each phase."""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np

from real_jax.data import flaws, sampling
from real_jax.data.dataset import ClassName, Dataset, Split
from real_jax.support.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """A data set relabelled in learning order, with each split sorted by label.

    Phases are numbered from 0, which is the base phase if there is one.

    Attributes:
        train: The images to learn.
        test: The images to score, which are the held-out ones if there are any.
        class_names: The name of each label.
        num_base: The number of base classes, or 0 if there is no base phase.
        classes_so_far: The number of classes that are known at the end of each phase.
        train_phases: The phase in which each training image is learned, [len(train)].
        flaws: The numbers of duplicates and of files that were left out, by kind.
    """

    train: Split
    test: Split
    class_names: list[ClassName]
    num_base: int
    classes_so_far: list[int]
    train_phases: np.ndarray
    flaws: dict[str, int]

    def train_rows(self, phase: int) -> np.ndarray:
        """Returns the rows of `train` that a phase learns. They may include earlier classes."""
        return np.flatnonzero(self.train_phases == phase)

    def test_rows(self, phase: int) -> np.ndarray:
        """Returns the rows of `test` that are scored after a phase: all of the classes so far."""
        return np.flatnonzero(self.test.labels < self.classes_so_far[phase])

    def base(self, split: Split) -> Split:
        """Returns a split's images of the base classes, without any that come in a later phase."""
        is_base = split.labels < self.num_base
        if split.records is self.train.records:
            is_base &= ~np.isin(split.indices, self.train.indices[self.train_phases > 0])
        return split.take(is_base)

    def fingerprint(self) -> str:
        """Returns a hash of all images, their labels and their phases."""
        splits = (self.train.fingerprint() + self.test.fingerprint()).encode()
        return hashlib.sha256(splits + self.train_phases.astype("<i8").tobytes()).hexdigest()


def class_order(num_classes: int, seed: int | None) -> np.ndarray:
    """Returns the classes in learning order. With the seed 1993, it is the literature's."""
    if seed is None:
        return np.arange(num_classes)
    return np.random.RandomState(seed).permutation(num_classes)


def count_base(num_classes: int, base_share: float) -> int:
    """Returns the number of base classes, with a half rounded up."""
    return int(base_share * num_classes + 0.5)


def task_sizes(num_classes: int, num_base: int, phases: int) -> list[int]:
    """Returns the number of new classes in the base phase, if any, and in each further phase.

    Where the classes do not divide evenly, the earlier phases get one more.

    >>> task_sizes(10, 5, 2)
    [5, 3, 2]
    """
    num_new = num_classes - num_base
    if phases > num_new or (phases == 0 and num_new > 0):
        after_base = f" after {num_base} base classes" if num_base else ""
        raise UsageError(
            f"phases is {phases}, but there are {num_new} classes{after_base}. Set phases from "
            f"{min(1, num_new)} to {num_new}{', or change data.base_share' if num_base else ''}."
        )
    sizes = [num_new // phases + (phase < num_new % phases) for phase in range(phases)]
    return [num_base, *sizes] if num_base else sizes


def plan(
    dataset: Dataset,
    *,
    order_seed: int | None = 1993,
    base_share: float = 0.5,
    phases: int = 10,
    cold_start: bool = False,
    tasks: Sequence[int] = (),
    holdout: float = 0.0,
    shots: int = 0,
    imbalance: float = 1.0,
    shuffle_tail: bool = False,
    recurring: float = 0.0,
) -> Curriculum:
    """Divides a data set into phases. The arguments are the config's keys of the same names.

    Args:
        dataset: The images and their classes.
        order_seed: Shuffles the classes. None keeps their order.
        base_share: The share of the classes in the base phase.
        phases: The number of phases after the base phase.
        cold_start: Makes `phases` equal tasks in all, of which the first is the base phase.
        tasks: The number of new classes in each phase, from the base phase on. It replaces
            `base_share`, `phases` and `cold_start`.
        holdout: The share of each class's training images that is scored in place of the test set.
        shots: The most training images for a class outside the base phase, or 0 for all.
        imbalance: The factor by which the classes shrink, exponentially, from first to last.
        shuffle_tail: Deals those class sizes out at random, and not in learning order.
        recurring: The share of each class's training images that comes in later phases.

    Raises:
        UsageError: The classes cannot be divided so, or the test images cannot give a fair score.
    """
    num_classes = len(dataset.class_names)
    if tasks and sum(tasks) != num_classes:
        raise UsageError(
            f"data.tasks adds up to {sum(tasks)} classes, but the data set has {num_classes}. "
            "Change the sizes, or choose the classes with data.classes."
        )
    starts_with_base = bool(tasks) or cold_start
    num_base = 0 if starts_with_base else count_base(num_classes, base_share)
    sizes = list(tasks) or task_sizes(num_classes, num_base, phases)
    num_base = sizes[0] if starts_with_base else num_base

    train, test = (
        sampling.hold_out(dataset.train, holdout) if holdout else (dataset.train, dataset.test)
    )
    if test is None:
        raise flaws.with_left_out(
            dataset,
            "The data set has no labelled test images. Add test/<class>/ or val/<class>/, "
            "or score a share of the training images with --config.data.holdout=0.1.",
        )
    found = flaws.check(dataset, train, test, is_held_out=bool(holdout))
    order = class_order(num_classes, order_seed)
    train, test = _relabel(train, order), _relabel(test, order)

    ranks = np.arange(num_classes)
    if shuffle_tail:  # By another generator than the classes' order, which it must not undo.
        ranks = np.random.default_rng(order_seed or 0).permutation(num_classes)
    counts = sampling.long_tail(np.bincount(train.labels), imbalance, ranks)
    if shots:
        counts[num_base:] = counts[num_base:].clip(max=shots)
    train = sampling.keep_at_most(train, counts)
    train_phases = sampling.arrival_phases(train, np.arange(len(sizes)).repeat(sizes), recurring)
    names = [dataset.class_names[label] for label in order]
    return Curriculum(train, test, names, num_base, np.cumsum(sizes).tolist(), train_phases, found)


def _relabel(split: Split, order: np.ndarray) -> Split:
    labels = np.argsort(order)[split.labels].astype(np.int32)
    return dataclasses.replace(split, labels=labels).take(np.argsort(labels, kind="stable"))
