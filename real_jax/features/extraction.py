"""From images to features."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from real_jax.data.dataset import Split
from real_jax.data.loading import fitting
from real_jax.features.branch import Pooling, embed
from real_jax.features.scaling import Scaling  # noqa: F401
from real_jax.models.backbone import Backbone
from real_jax.support import devices
from real_jax.support.progress import progress

_CPU_PIXELS_A_DEVICE = 2**16  # More would spill the activations out of the cache.
_ACCELERATOR_PIXELS_A_DEVICE = 2**22


class Extractor:
    """Embeds images on all devices of all hosts. It compiles once for any weights."""

    def __init__(self, backbone: Backbone, pooling: Pooling, dtype: Any = jnp.float32) -> None:
        def on_device(variables: Any, images: jax.Array) -> jax.Array:
            with jax.default_matmul_precision("highest" if dtype == jnp.float32 else "default"):
                replaced = dataclasses.replace(backbone, variables=variables)
                features = embed(replaced, pooling, images, dtype)
            return jax.lax.all_gather(features, devices.AXIS, tiled=True)

        self._embed = devices.parallel(on_device, (None, 0))
        self._preprocessing = backbone.preprocessing
        on_cpu = jax.default_backend() == "cpu"
        pixels = _CPU_PIXELS_A_DEVICE if on_cpu else _ACCELERATOR_PIXELS_A_DEVICE
        images_a_device = int(np.clip(pixels // backbone.preprocessing.size**2, 2, 512))
        self._batch_size = images_a_device * jax.device_count()

    def of_split(self, variables: Any, split: Split) -> np.ndarray:
        """Every host gets all features, and reads only its share of the images."""
        load = functools.partial(fitting.load_batches, split, preprocessing=self._preprocessing)
        return self._extract(variables, len(split), load)

    def of_images(self, variables: Any, images: ArrayLike) -> np.ndarray:
        pixels = np.asarray(images)
        return self._extract(variables, len(pixels), lambda batches: (pixels[b] for b in batches))

    def of_stream(self, variables: Any, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The features [dim] of each image [size, size, 3], holding two batches at a time."""
        size, remaining = self._batch_size, iter(images)
        counts: collections.deque[int] = collections.deque()

        def batches() -> Iterator[np.ndarray]:
            while batch := list(itertools.islice(remaining, size)):
                counts.append(len(batch))
                yield np.stack(batch)[self._padded_rows(0, len(batch))]

        for features in self._overlapped(variables, batches()):
            yield from features[: counts.popleft()]

    def _extract(
        self, variables: Any, count: int, load: Callable[[list[np.ndarray]], Iterable[np.ndarray]]
    ) -> np.ndarray:
        starts = range(0, count, self._batch_size)
        batches = load([self._padded_rows(start, count) for start in starts])
        parts = []
        with progress("features", count) as bar:
            for start, features in zip(starts, self._overlapped(variables, batches), strict=True):
                parts.append(features[: count - start])
                bar.update(len(parts[-1]))
        return np.concatenate(parts)

    def _padded_rows(self, start: int, count: int) -> np.ndarray:
        """This host's rows of one batch. The last batch is padded with its last image."""
        return devices.host_share(np.minimum(np.arange(self._batch_size) + start, count - 1))

    def _overlapped(self, variables: Any, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Fetches each result one batch late, so that loading and the devices overlap."""
        variables = devices.replicate(variables)
        pending = []
        for images in batches:
            pending.append(self._embed(variables, images))
            if len(pending) > 1:
                yield np.array(pending.pop(0))
        yield from map(np.array, pending)
