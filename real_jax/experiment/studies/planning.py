"""Turning a study and a config into the list of its runs."""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from real_jax.experiment.config import checks, override
from real_jax.experiment.studies.catalogue import Overrides, Study, Variant
from real_jax.report import naming
from real_jax.support.errors import UsageError
from real_jax.support.settings import flatten


class PlannedRun(NamedTuple):
    """A run's config, its row's name, and its value of each swept key."""

    config: ConfigDict
    row: str
    point: Overrides


def with_choices(
    study: Study, config: ConfigDict, swept: Mapping[str, Sequence[Any]], pinned: Collection[str]
) -> Study:
    """Returns the study with the user's values in place of its own.

    Args:
        study: Its grid may be extended.
        config: It holds the values of the pinned keys.
        swept: The values to run for each of some keys.
        pinned: The keys that the user set. If the study sets one too, the user's value holds.
    """
    own_keys = {*study.grid, *study.fixed, *_keys_of_all(_variants(study, config))}
    pins = {key: (flatten(config)[key],) for key in pinned if key in own_keys}
    chosen = pins | {key: tuple(values) for key, values in swept.items()}
    grid = dict(study.grid)
    if config.data.tasks or "data.tasks" in chosen:
        if replaced := {"phases", "data.base_share", "data.cold_start"} & set(chosen):
            raise UsageError(f"data.tasks replaces {min(replaced)}. Set or sweep only one of them.")
        grid.pop("phases", None)
    if config.data.cold_start and "data.base_share" in chosen:
        raise UsageError("data.cold_start replaces data.base_share. Set or sweep only one of them.")
    return dataclasses.replace(study, grid=grid | chosen)


def plan(
    study: Study, config: ConfigDict, seeds: int, orders: int, only: Collection[str] = ()
) -> list[PlannedRun]:
    """Returns each distinct run of the study once, or refuses it if any of them is impossible.

    Args:
        study: What to run.
        config: What its variants change.
        seeds: How many, counting up from `config.seed`.
        orders: How many class orders for each seed, counting up from `config.data.order_seed`.
        only: The names of the rows to run, in any letter case. By default all are run.
    """
    if min(seeds, orders) < 1:
        raise UsageError(f"--seeds and --orders must be 1 or more, not {min(seeds, orders)}.")
    first = config.data.order_seed
    later_orders = itertools.count(0 if first is None else first + 1)
    order_seeds = [first, *itertools.islice(later_orders, orders - 1)]
    planned: dict[str, PlannedRun] = {}
    for seed, order_seed in itertools.product(range(config.seed, config.seed + seeds), order_seeds):
        repeat = override(config, {**study.fixed, "seed": seed, "data.order_seed": order_seed})
        for run in _runs(study, repeat):
            # Rows that set a swept key themselves, or values that parse alike, would come twice.
            identity = run.row, run.point, run.config.seed, run.config.data.order_seed
            planned.setdefault(repr(identity), run)
    names = {run.row.lower(): run.row for run in planned.values()}
    if unknown := [name for name in only if name.lower() not in names]:
        choices = ", ".join(map(repr, names.values()))
        raise UsageError(f"{study.name} has no row {unknown[0]!r}. Choose from {choices}.")
    wanted = {name.lower() for name in only} or names
    return [run for run in planned.values() if run.row.lower() in wanted]


def points(grid: Mapping[str, Sequence[Any]]) -> list[Overrides]:
    """Returns each combination of the keys' values."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _runs(study: Study, config: ConfigDict) -> Iterator[PlannedRun]:
    for point in points(study.grid):
        at_point = override(config, point)
        for overrides, name in _variants_at(study, at_point):
            changed = override(at_point, overrides)
            checks.check_values(changed)
            if study.needs_training and changed.backbone.pretrained:
                raise UsageError(
                    f"{study.name} compares trained backbones. Unset backbone.pretrained."
                )
            row = name or naming.method_name(changed.to_dict(), checks.stages_needed(changed))
            settings = point | flatten(changed)  # `override` also takes keys that were renamed.
            yield PlannedRun(changed, row, {key: settings[key] for key in point})


def _variants_at(study: Study, config: ConfigDict) -> Sequence[Variant]:
    """A swept key that every variant sets chooses among them, or replaces them if none has it."""
    variants = _variants(study, config)
    chosen = {key: flatten(config)[key] for key in _keys_of_all(variants) & set(study.grid)}
    matching = [
        variant
        for variant in variants
        if chosen.items() <= flatten(override(config, variant.overrides)).items()
    ]
    return matching or [Variant({})]


def _variants(study: Study, config: ConfigDict) -> Sequence[Variant]:
    return study.variants(config) if callable(study.variants) else study.variants


def _keys_of_all(variants: Sequence[Variant]) -> set[str]:
    return set.intersection(*(set(variant.overrides) for variant in variants))
