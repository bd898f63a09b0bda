"""Running one backbone over many images, on all devices."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from real_jax.cpu.layers import fast_layers
from real_jax.data.dataset import Split
from real_jax.data.loading import fitting
from real_jax.features.branch import Pooling, embed
from real_jax.models.backbone import Backbone
from real_jax.support import devices
from real_jax.support.progress import progress

_CPU_PIXELS_A_DEVICE = 2**16  # More would spill the activations out of the cache.
_ACCELERATOR_PIXELS_A_DEVICE = 2**22
_MOST_IMAGES_A_DEVICE = 512


class Extractor:
    """Embeds images in batches of one shape, so it compiles once, for any weights."""

    def __init__(
        self,
        backbone: Backbone,
        pooling: Pooling,
        dtype: Any = jnp.float32,
        most_images_a_device: int = _MOST_IMAGES_A_DEVICE,
    ) -> None:
        def on_device(variables: Any, images: jax.Array) -> jax.Array:
            precision = "highest" if dtype == jnp.float32 else "default"
            with fast_layers(), jax.default_matmul_precision(precision):
                replaced = dataclasses.replace(backbone, variables=variables)
                return embed(replaced, pooling, images, dtype)

        self._embed = devices.parallel(on_device, (None, 0), out_axes=0)
        self._preprocessing = backbone.preprocessing
        on_cpu = jax.default_backend() == "cpu"
        pixels = _CPU_PIXELS_A_DEVICE if on_cpu else _ACCELERATOR_PIXELS_A_DEVICE
        images_a_device = np.clip(pixels // backbone.preprocessing.size**2, 1, most_images_a_device)
        self._batch_size = int(images_a_device) * jax.device_count()

    def of_split(self, variables: Any, split: Split) -> np.ndarray:
        """Returns all features, [n, dim], on every host. Each decodes only its share."""
        starts = range(0, len(split), self._batch_size)
        rows = [self._padded_rows(start, len(split)) for start in starts]
        batches = fitting.load_batches(split, rows, self._preprocessing)
        variables, parts = devices.replicate(variables), []
        with progress("features", len(split)) as bar:
            for start, features in zip(starts, self._overlapped(variables, batches), strict=True):
                parts.append(features)
                bar.update(min(self._batch_size, len(split) - start))
        by_batch = devices.from_all_hosts(np.stack(parts)).swapaxes(0, 1)
        return np.array(by_batch.reshape(-1, by_batch.shape[-1])[: len(split)])

    def of_stream(self, variables: Any, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yields the features, [dim], of each image, [size, size, 3].

        It is for a single host, and takes the variables as `devices.replicate` returns them.
        """
        size, remaining = self._batch_size, iter(images)
        counts: collections.deque[int] = collections.deque()

        def batches() -> Iterator[np.ndarray]:
            while batch := list(itertools.islice(remaining, size)):
                counts.append(len(batch))
                yield np.stack(batch)[self._padded_rows(0, len(batch))]

        for features in self._overlapped(variables, batches()):
            yield from features[: counts.popleft()]

    def _padded_rows(self, start: int, count: int) -> np.ndarray:
        """This host's rows of one batch. The last batch is padded with its last image."""
        return devices.host_share(np.minimum(np.arange(self._batch_size) + start, count - 1))

    def _overlapped(self, variables: Any, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Fetches each result one batch late, so that loading and the devices overlap."""
        pending = []
        for images in batches:
            pending.append(self._embed(variables, images))
            if len(pending) > 1:
                yield np.concatenate(np.asarray(pending.pop(0)))
        yield from (np.concatenate(np.asarray(features)) for features in pending)
