"""Where the base images wait between steps: on the devices, or in their files."""

import functools
from collections.abc import Callable

import numpy as np
from ml_collections import ConfigDict

from real_jax.data.augment.crops import Crops
from real_jax.data.dataset import Split
from real_jax.data.loading import fitting, streaming
from real_jax.data.loading.batches import Batches
from real_jax.data.loading.resident import resident_batches
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError

_MOST_RESIDENT_BYTES = 2**29


def batches_for(
    config: ConfigDict, base: Split, preprocessing: Preprocessing
) -> Callable[[Crops, int, int], Batches]:
    """Returns a function from a stage's crops, batch size and seed to its batches.

    No stage is keyed by `data.loader`, so that choice must never change a batch.
    """
    loader = config.data.loader
    side = preprocessing.size
    crops_originals = preprocessing.resize > side
    if crops_originals and loader == "resident":
        raise UsageError(
            "data.loader cannot be resident: with data.resize above data.image_size, views are cut "
            "from the full-size images. Set data.loader to auto."
        )
    fits = len(base) * side * side * 3 <= _MOST_RESIDENT_BYTES

    @functools.cache
    def images() -> np.ndarray:
        return fitting.load(base, range(len(base)), preprocessing)

    def batches(crops: Crops, batch_size: int, seed: int) -> Batches:
        draws = crops, batch_size, seed
        if crops_originals:
            return streaming.cropped_batches(base, side, *draws)
        if loader == "resident" or (loader == "auto" and fits):
            return resident_batches(images(), base.labels, *draws)
        return streaming.fitted_batches(base, preprocessing, *draws)

    return batches
