"""Refusing impossible settings before any work is done."""

from ml_collections import ConfigDict

from real_jax.experiment.config import data, learners, stages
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

# By full key, or by its last part.
_RULES: dict[str, Rule] = {
    **data.RULES,
    **learners.RULES,
    "seed": SEED,
    **dict.fromkeys(("epochs", "weight_decay", "checkpoint_seconds"), NOT_NEGATIVE),
    **dict.fromkeys(("batch_size", "reference_batch_size", "learning_rate"), POSITIVE),
    **dict.fromkeys(("projector_layers", "adapt.width"), POSITIVE),
    **dict.fromkeys(("teacher_weight", "blur", "last_scale"), SHARE),
    **dict.fromkeys(("warmup", "shift"), PROPER_SHARE),
    "blocks": list_of(NOT_NEGATIVE, int, range(1, 99)),
    "widths": list_of(POSITIVE, int, range(1, 99)),
    **dict.fromkeys(("backbone.pretrained_size", "view_size"), NOT_NEGATIVE),
    **dict.fromkeys(("min_area", "max_area"), (lambda v: 0 < v <= 1, "above 0 and at most 1")),
    "milestones": list_of(SHARE, int | float, range(99)),
    "simsiam.width": (lambda v: v >= 4, "4 or more"),
    "backbone.stem": one_of(*STEMS),
    "simsiam.views": (lambda v: v >= 2, "2 or more"),
    "simsiam.temperature": POSITIVE,
}


def stages_needed(config: ConfigDict) -> tuple[str, ...]:
    """Returns the names of the stages that a run of this config trains or loads, in order."""
    return tuple(stage.name for stage in stages.stages_of(config))


def check_values(config: ConfigDict) -> None:
    """The checks that need neither devices nor data."""
    for key, value in flatten(config).items():
        rule = _RULES.get(key) or _RULES.get(key.rpartition(".")[2])
        if rule and not rule[0](value):
            raise UsageError(f"{key} must be {rule[1]}, not {value!r}.")
    if len(config.backbone.blocks) != len(config.backbone.widths):
        raise UsageError("backbone.blocks and backbone.widths need one number for each stage.")
    if config.simsiam.min_area > config.simsiam.max_area:
        raise UsageError("simsiam.min_area cannot be above simsiam.max_area.")
    data.check(config)
    stages.stages_of(config)
