"""Exemplar-free class-incremental learning (REAL) in JAX."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from real_jax.classifier.answers import Prediction
    from real_jax.classifier.editing import forget, info, learn, merge, retire
    from real_jax.classifier.estimator import AnalyticClassifier
    from real_jax.classifier.evaluation import evaluate, fit_threshold
    from real_jax.classifier.export import export
    from real_jax.classifier.live import Classifier
    from real_jax.classifier.prediction import Predictor, predict
    from real_jax.experiment.config import load_config, override
    from real_jax.experiment.config.stages import real_stages
    from real_jax.experiment.run import run
    from real_jax.incremental.fine_tuning import FineTuning
    from real_jax.incremental.heads import Head, Phase, Ridge
    from real_jax.incremental.learner import ImagePhase, Learner
    from real_jax.support.errors import UsageError
    from real_jax.training.stage import Stage

__version__ = "0.2.0"
__all__ = [
    "AnalyticClassifier",
    "Classifier",
    "FineTuning",
    "Head",
    "ImagePhase",
    "Learner",
    "Phase",
    "Prediction",
    "Predictor",
    "Ridge",
    "Stage",
    "UsageError",
    "evaluate",
    "export",
    "fit_threshold",
    "forget",
    "info",
    "learn",
    "load_config",
    "merge",
    "override",
    "predict",
    "real_stages",
    "retire",
    "run",
]

# Imported on first use, so that `real-jax --help` and `real_jax.analytic` do not wait for them.
_NAMES_IN = {
    "classifier.answers": ("Prediction",),
    "classifier.editing": ("forget", "info", "learn", "merge", "retire"),
    "classifier.estimator": ("AnalyticClassifier",),
    "classifier.evaluation": ("evaluate", "fit_threshold"),
    "classifier.export": ("export",),
    "classifier.live": ("Classifier",),
    "classifier.prediction": ("Predictor", "predict"),
    "experiment.config": ("load_config", "override"),
    "experiment.config.stages": ("real_stages",),
    "experiment.run": ("run",),
    "incremental.fine_tuning": ("FineTuning",),
    "incremental.heads": ("Head", "Phase", "Ridge"),
    "incremental.learner": ("ImagePhase", "Learner"),
    "support.errors": ("UsageError",),
    "training.stage": ("Stage",),
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
