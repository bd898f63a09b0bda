"""Refusing impossible settings before any work is done."""

import math
from collections.abc import Callable
from typing import Any

import jax
from ml_collections import ConfigDict

from real_jax.errors import UsageError
from real_jax.models.resnet import STEMS
from real_jax.settings import flatten

Rule = tuple[Callable[[Any], bool], str]
STAGES = ("supervised", "simsiam", "red")


def _one_of(*choices: str) -> Rule:
    return choices.__contains__, f"one of {', '.join(choices)}"


def _list_of(rule: Rule, kind: Any, lengths: range) -> Rule:
    def holds(values: tuple[Any, ...]) -> bool:
        return len(values) in lengths and all(isinstance(v, kind) and rule[0](v) for v in values)

    count = lengths[0] if len(lengths) == 1 else "a list of"
    return holds, f"{count} {'whole ' * (kind is int)}numbers, each {rule[1]}"


_POSITIVE: Rule = (lambda v: 0 < v < math.inf, "above 0")
_NOT_NEGATIVE: Rule = (lambda v: 0 <= v < math.inf, "0 or more")
_SHARE: Rule = (lambda v: 0 <= v <= 1, "from 0 to 1")
_PROPER_SHARE: Rule = (lambda v: 0 <= v < 1, "at least 0 and below 1")
_SEED: Rule = (lambda v: v is None or 0 <= v < 2**31, "from 0 to 2³¹ - 1")

# By full key, or by its last part.
_RULES: dict[str, Rule] = {
    **dict.fromkeys(("seed", "order_seed"), _SEED),
    **dict.fromkeys(("phases", "epochs", "weight_decay", "checkpoint_seconds"), _NOT_NEGATIVE),
    **dict.fromkeys(("batch_size", "reference_batch_size", "learning_rate"), _POSITIVE),
    **dict.fromkeys(("image_size", "analytic.width", "gamma", "projector_layers"), _POSITIVE),
    **dict.fromkeys(("base_share", "teacher_weight", "blur", "last_scale"), _SHARE),
    **dict.fromkeys(("holdout", "warmup", "shift"), _PROPER_SHARE),
    "blocks": _list_of(_NOT_NEGATIVE, int, range(1, 99)),
    "widths": _list_of(_POSITIVE, int, range(1, 99)),
    "backbone.pretrained_size": _NOT_NEGATIVE,
    "analytic.sharpness": _POSITIVE,
    **dict.fromkeys(("analytic.compensation", "analytic.gamma_floor"), _NOT_NEGATIVE),
    "min_area": (lambda v: 0 < v <= 1, "above 0 and at most 1"),
    "milestones": _list_of(_SHARE, int | float, range(99)),
    "grids": _list_of(_NOT_NEGATIVE, int, range(99)),
    "data.mean": _list_of(_SHARE, int | float, range(3, 4)),
    "data.std": _list_of(_POSITIVE, int | float, range(3, 4)),
    "data.loader": _one_of("auto", "resident", "streaming"),
    "data.workers": (lambda v: v >= -1, "0 or more, or -1 for one a core"),
    "simsiam.width": (lambda v: v >= 4, "4 or more"),
    "backbone.stem": _one_of(*STEMS),
    "analytic.backbone": _one_of(*STAGES),
}


def stages_needed(config: ConfigDict) -> tuple[str, ...]:
    """The stages that lead to the backbone of the analytic stage, in order."""
    if config.backbone.pretrained:
        return ()
    return STAGES if config.analytic.backbone == "red" else (config.analytic.backbone,)


def check_values(config: ConfigDict) -> None:
    """The checks that need neither devices nor data."""
    for key, value in flatten(config).items():
        rule = _RULES.get(key) or _RULES.get(key.rpartition(".")[2])
        if rule and not rule[0](value):
            raise UsageError(f"{key} must be {rule[1]}, not {value!r}.")
    if len(config.backbone.blocks) != len(config.backbone.widths):
        raise UsageError("backbone.blocks and backbone.widths need one number for each stage.")
    if config.data.resize < config.data.image_size:
        raise UsageError(
            f"data.resize is {config.data.resize}, too small for a crop of data.image_size. "
            f"Set it to {config.data.image_size} or more."
        )


def check_training(config: ConfigDict, num_base: int) -> None:
    count = jax.device_count()
    for stage in stages_needed(config):
        if num_base < 2:
            raise UsageError(
                f"data.base_share leaves {num_base} base classes, and training needs 2 or more. "
                "Raise it, or set backbone.pretrained."
            )
        size = config[stage].batch_size
        if size % count or size < 2:
            raise UsageError(
                f"{stage}.batch_size is {size}. It must be above 1 and a multiple of the {count} "
                f"devices: try --config.{stage}.batch_size={max(2, -(-size // count) * count)}."
            )
