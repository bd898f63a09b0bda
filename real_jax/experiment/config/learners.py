"""The keys that choose the features and the learner of the phases."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from real_jax.experiment.config.rules import NOT_NEGATIVE, POSITIVE, Rule, list_of
from real_jax.incremental.catalogue import HEADS, METHODS
from real_jax.incremental.fine_tuning import FineTuning


def _options(kind: type) -> dict[str, Any]:
    """A learner's attributes are keys with the same defaults, but for those that the run sets."""
    fields = [f for f in dataclasses.fields(kind) if f.default is not dataclasses.MISSING]
    return {field.name: field.default for field in fields if field.name not in ("seed", "mirror")}


def _training(method: str, learning_rate: float, batch_size: int = 128, **others: Any) -> dict:
    return {
        **_options(METHODS.get(method, FineTuning)),
        "epochs": None,
        "batch_size": batch_size,
        "reference_batch_size": batch_size,
        "optimiser": "sgd",
        "learning_rate": learning_rate,
        "weight_decay": 5e-4,
        "milestones": (),
        "warmup": 0.0,
        **others,
    }


_TRAINING = {
    "lwf": _training("lwf", 0.01),
    "pass": _training("pass", 0.001, 64, base_epochs=None, optimiser="adam", weight_decay=2e-4),
    "lucir": _training("lucir", 0.03, base_epochs=None),
    "joint": _training("joint", 0.05),
    "learner": _training("", 0.01),  # For a method of the user's own.
}
DEFAULTS = {
    "method": "analytic",
    "analytic": {
        "backbone": "red",
        "grids": (),
        "mirror": False,
        "standardise": False,
        "head": "ridge",
        "width": 8192,
        **{key: value for head in HEADS.values() for key, value in _options(head).items()},
    },
    **_TRAINING,
}
# The types of the keys that may also be None, which is "auto" as text.
AUTOMATIC: dict[str, type] = {
    "analytic.gamma_share": float,
    "analytic.calibrate": bool,
    **{f"{method}.{key}": int for method in _TRAINING for key in ("epochs", "base_epochs")},
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(AUTOMATIC, (lambda v: v is None or NOT_NEGATIVE[0](v), "0 or more, or auto")),
    **dict.fromkeys(("analytic.width", "analytic.gamma", "analytic.sharpness"), POSITIVE),
    **dict.fromkeys(("analytic.svm_cost", "analytic.tukey_power"), POSITIVE),
    **dict.fromkeys(("lwf.temperature", "pass.temperature", "lucir.exemplars"), POSITIVE),
    **dict.fromkeys(
        ("analytic.compensation", "pass.prototype_weight", "lucir.margin"), NOT_NEGATIVE
    ),
    **{f"{method}.distillation_weight": NOT_NEGATIVE for method in ("lwf", "pass", "lucir")},
    "analytic.grids": list_of(NOT_NEGATIVE, int, range(99)),
    "analytic.shrinkage": list_of(POSITIVE, int | float, range(2, 3)),
}


def upgraded(values: Mapping[str, Any], config: ConfigDict) -> dict[str, Any]:
    """Returns overrides with the two γ keys that format-1 results hold turned into today's one."""
    values = dict(values)
    if str(values.pop("analytic.gamma_floor", None)) in ("0", "0.0"):
        values["analytic.gamma_share"] = 0.0
    if str(values.pop("analytic.relative_gamma", None)).lower() == "true":
        values["analytic.gamma_share"] = values.pop("analytic.gamma", config.analytic.gamma)
    return values
