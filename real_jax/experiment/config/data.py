"""The keys that choose the images and the protocol, and the values that they describe."""

import math

from etils import epath
from ml_collections import ConfigDict

from real_jax.data import protocol
from real_jax.data.dataset import Dataset
from real_jax.data.protocol import Curriculum
from real_jax.data.sources import opening
from real_jax.experiment.config.rules import (
    NOT_NEGATIVE,
    POSITIVE,
    PROPER_SHARE,
    SEED,
    SHARE,
    Rule,
    list_of,
    one_of,
)
from real_jax.support.errors import UsageError
from real_jax.support.progress import log

DEFAULTS = {
    "phases": 10,
    "data": {
        "name": "cifar100",
        "path": "",
        "classes": "",
        "order_seed": 1993,
        "base_share": 0.5,
        "cold_start": False,
        "tasks": (),
        "holdout": 0.0,
        "shots": 0,
        "imbalance": 1.0,
        "shuffle_tail": False,
        "recurring": 0.0,
        "image_size": 32,
        "resize": 32,
        "mean": (0.5071, 0.4865, 0.4409),
        "std": (0.2673, 0.2564, 0.2762),
        "flip": True,
        "loader": "auto",
        "workers": -1,
    },
}
RULES: dict[str, Rule] = {
    "phases": NOT_NEGATIVE,
    "data.order_seed": SEED,
    "data.base_share": SHARE,
    "data.tasks": list_of(POSITIVE, int, range(2**31)),
    "data.holdout": PROPER_SHARE,
    "data.shots": NOT_NEGATIVE,
    "data.imbalance": (lambda v: 1 <= v < math.inf, "1 or more"),
    "data.recurring": PROPER_SHARE,
    "data.image_size": POSITIVE,
    "data.mean": list_of(SHARE, int | float, range(3, 4)),
    "data.std": list_of(POSITIVE, int | float, range(3, 4)),
    "data.loader": one_of("auto", "resident", "streaming"),
    "data.workers": (lambda v: v >= -1, "0 or more, or -1 for one a core"),
}


def check(config: ConfigDict) -> None:
    """Refuses keys that contradict each other."""
    if config.data.resize < config.data.image_size:
        raise UsageError(
            f"data.resize is {config.data.resize}, too small for a crop of data.image_size. "
            f"Set it to {config.data.image_size} or more."
        )


def scored_on(config: ConfigDict) -> str:
    """Returns the word for the images that a run scores."""
    return "held-out" if config.data.holdout else "test"


def open_dataset(config: ConfigDict, workdir: epath.Path) -> Dataset:
    """Returns the data set that the config names, and keeps its index in the workdir."""
    data = config.data
    return opening.open_dataset(data.name, data.path, data.classes, workdir / "index", data.workers)


def most_phases(config: ConfigDict, num_classes: int) -> int:
    """Returns the largest `phases` that so many classes allow, if `data.tasks` is not set."""
    share = 0.0 if config.data.cold_start else config.data.base_share
    return num_classes - protocol.count_base(num_classes, share)


def curriculum_of(config: ConfigDict, dataset: Dataset) -> Curriculum:
    """Returns the data set divided into the config's phases."""
    data = config.data
    curriculum = protocol.plan(
        dataset,
        order_seed=data.order_seed,
        base_share=data.base_share,
        phases=config.phases,
        cold_start=data.cold_start,
        tasks=data.tasks,
        holdout=data.holdout,
        shots=data.shots,
        imbalance=data.imbalance,
        shuffle_tail=data.shuffle_tail,
        recurring=data.recurring,
    )
    later_phases = len(curriculum.classes_so_far) - bool(curriculum.num_base)
    log.info(
        f"data: {len(curriculum.train):,} training and {len(curriculum.test):,} "
        f"{scored_on(config)} images; {curriculum.num_base} of "
        f"{len(curriculum.class_names)} classes in the base phase, then {later_phases} phases"
    )
    return curriculum
