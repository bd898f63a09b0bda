"""The keys that choose the features and the learner of the phases, and what they describe."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from real_jax.experiment.config.rules import NOT_NEGATIVE, POSITIVE, Rule, list_of
from real_jax.features.branch import Pooling
from real_jax.incremental import catalogue
from real_jax.incremental.heads import Head
from real_jax.support import plugins
from real_jax.support.errors import UsageError

AUTOMATIC = {"analytic.gamma_share": float, "analytic.calibrate": bool}  # "auto" sets them to None.
DEFAULTS = {
    "analytic": {
        "backbone": "red",
        "head": "ridge",
        "width": 8192,
        "gamma": 0.1,
        "gamma_share": None,
        "calibrate": None,
        "grids": (),
        "mirror": False,
        "standardise": False,
        "sharpness": 1.0,
        "compensation": 0.6,
        "svm_cost": 1.0,
        "tukey_power": 0.5,
        "shrinkage": (1.0, 1.0),
    },
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(("analytic.width", "analytic.gamma", "analytic.sharpness"), POSITIVE),
    **dict.fromkeys(("analytic.svm_cost", "analytic.tukey_power"), POSITIVE),
    "analytic.gamma_share": (lambda v: v is None or NOT_NEGATIVE[0](v), "0 or more, or auto"),
    "analytic.compensation": NOT_NEGATIVE,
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


def pooling_of(config: ConfigDict) -> Pooling:
    """Returns how a backbone's outputs become features."""
    return Pooling(config.analytic.grids, config.analytic.mirror)


def head_class_of(config: ConfigDict) -> type[Head]:
    """Returns the class that `analytic.head` names."""
    kind = plugins.resolve("head", config.analytic.head, catalogue.HEADS)
    if not (isinstance(kind, type) and issubclass(kind, Head)):
        raise UsageError(
            f"The head {config.analytic.head!r} must subclass real_jax.incremental.heads.Head."
        )
    return kind


def head_of(config: ConfigDict, buffer: np.ndarray) -> Head:
    """Returns the head. Each of its attributes takes the `analytic` key of the same name."""
    kind, offered = (
        head_class_of(config),
        {"seed": config.seed, "buffer": buffer, **config.analytic},
    )
    return kind(**{f.name: offered[f.name] for f in dataclasses.fields(kind) if f.name in offered})
