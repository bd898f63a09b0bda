"""The keys that choose the features and the learner of the phases."""

from real_jax.experiment.config.rules import (
    NOT_NEGATIVE,
    POSITIVE,
    Rule,
    list_of,
)

DEFAULTS = {
    "analytic": {
        "backbone": "red",
        "head": "ridge",
        "width": 8192,
        "gamma": 0.1,
        "relative_gamma": False,
        "gamma_floor": 0.03,
        "calibrate": False,
        "grids": (),
        "mirror": False,
        "standardise": False,
        "sharpness": 1.0,
        "compensation": 0.6,
    },
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(("analytic.width", "analytic.gamma", "analytic.sharpness"), POSITIVE),
    **dict.fromkeys(("analytic.compensation", "analytic.gamma_floor"), NOT_NEGATIVE),
    "analytic.grids": list_of(NOT_NEGATIVE, int, range(99)),
}
