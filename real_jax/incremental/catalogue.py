"""The built-in heads and methods, by their names in the config."""

from real_jax.incremental.heads import Head, Ridge
from real_jax.incremental.learner import Learner
from real_jax.incremental.rivals import analytic, baselines, fecam, fetril, joint, lucir, lwf, pass_

HEADS: dict[str, type[Head]] = {
    "ridge": Ridge,
    "gkeal": analytic.GaussianKernel,
    "dsal": analytic.DualStream,
    "fetril": fetril.FeatureTranslation,
    "fecam": fecam.Mahalanobis,
    "nearest_mean": baselines.NearestMean,
    "fine_tuned": baselines.FineTuned,
}

# The methods other than "analytic", which puts one of those heads on frozen features.
METHODS: dict[str, type[Learner]] = {
    "lwf": lwf.LearningWithoutForgetting,
    "pass": pass_.PrototypeAugmentation,
    "lucir": lucir.Rebalancing,
    "joint": joint.JointTraining,
}

# Raise one when its results change, so that workdirs run its phases anew. A test holds each
# version to its figures.
VERSIONS = dict.fromkeys([*HEADS, *METHODS], 1)
