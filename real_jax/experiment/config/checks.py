"""Refusing impossible settings before any work is done."""

import jax
from ml_collections import ConfigDict

from real_jax.experiment.config import data, learners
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
from real_jax.models.resnet import STEMS
from real_jax.support.errors import UsageError
from real_jax.support.settings import flatten

STAGES = ("supervised", "simsiam", "red")


# By full key, or by its last part.
_RULES: dict[str, Rule] = {
    **data.RULES,
    **learners.RULES,
    "seed": SEED,
    **dict.fromkeys(("epochs", "weight_decay", "checkpoint_seconds"), NOT_NEGATIVE),
    **dict.fromkeys(("batch_size", "reference_batch_size", "learning_rate"), POSITIVE),
    "projector_layers": POSITIVE,
    **dict.fromkeys(("teacher_weight", "blur", "last_scale"), SHARE),
    **dict.fromkeys(("warmup", "shift"), PROPER_SHARE),
    "blocks": list_of(NOT_NEGATIVE, int, range(1, 99)),
    "widths": list_of(POSITIVE, int, range(1, 99)),
    "backbone.pretrained_size": NOT_NEGATIVE,
    "min_area": (lambda v: 0 < v <= 1, "above 0 and at most 1"),
    "milestones": list_of(SHARE, int | float, range(99)),
    "simsiam.width": (lambda v: v >= 4, "4 or more"),
    "backbone.stem": one_of(*STEMS),
    "analytic.backbone": one_of(*STAGES),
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
    data.check(config)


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
