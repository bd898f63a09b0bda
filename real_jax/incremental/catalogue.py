"""The built-in heads and methods, by their names in the config."""

from real_jax.incremental.heads import Head, Ridge
from real_jax.incremental.rivals import analytic, fecam, fetril, linear

HEADS: dict[str, type[Head]] = {
    "ridge": Ridge,
    "gkeal": analytic.GaussianKernel,
    "dsal": analytic.DualStream,
    "fetril": fetril.FeatureTranslation,
    "fecam": fecam.Mahalanobis,
    "nearest_mean": linear.NearestMean,
    "fine_tuned": linear.FineTuned,
}

# Raise one when its results change, so that workdirs run its phases anew. A test holds each
# version to its figures.
VERSIONS = dict.fromkeys(HEADS, 1)
