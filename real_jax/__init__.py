"""Exemplar-free class-incremental learning (REAL) in JAX."""

__version__ = "0.2.0.dev0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Imported on first use, so that `real-jax --help` and `real_jax.analytic` do not wait for them.
_MODULE_OF = {
    **dict.fromkeys(("learn", "forget", "retire", "merge", "info"), "classifier.editing"),
    **dict.fromkeys(("predict", "Predictor"), "classifier.prediction"),
    **dict.fromkeys(("evaluate", "fit_threshold"), "classifier.evaluation"),
    "export": "classifier.export",
    "Classifier": "classifier.live",
    "Prediction": "classifier.answers",
    "AnalyticClassifier": "classifier.estimator",
    "run": "experiment.run",
    **dict.fromkeys(("load_config", "override"), "experiment.config"),
    "real_stages": "experiment.config.stages",
    "Stage": "training.stage",
    "UsageError": "support.errors",
}


def __getattr__(name: str) -> "Any":
    import importlib

    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULE_OF]
