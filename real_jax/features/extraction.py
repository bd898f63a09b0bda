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
from real_jax.models import backbone as backbones
from real_jax.models.backbone import Backbone
from real_jax.models.networks import pooled
from real_jax.support import devices
from real_jax.support.errors import UsageError
from real_jax.support.progress import progress

_CPU_PIXELS_A_DEVICE = 2**16  # More would spill the activations out of the cache.
_ACCELERATOR_PIXELS_A_DEVICE = 2**22


@dataclasses.dataclass(frozen=True)
class Pooling:
    """How a backbone's outputs become one row.

    Attributes:
        grids: For each stage, the side of the grid of cells that it is averaged over; 0 leaves
            it out. Each stage then gets unit length. If empty, the last stage's plain average.
        mirror: Whether to average with the features of the mirrored image.
    """

    grids: tuple[int, ...] = ()
    mirror: bool = False


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Subtracts `mean` from each feature and divides by `std`."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def identity(cls, dim: int) -> "Scaling":
        return cls(np.zeros(dim, np.float32), np.ones(dim, np.float32))

    @classmethod
    def fit(cls, features: np.ndarray) -> "Scaling":
        mean, std = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
        # A floor, since a channel that is silent on these images may fire on later ones.
        return cls(mean.astype(np.float32), np.maximum(std, std.mean() / 10).astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.std


def embed(backbone: Backbone, pooling: Pooling, images: jax.Array, dtype: Any) -> jax.Array:
    """uint8 [n, size, size, 3] as float32 [n, dim]. Pure, so it can be jitted."""
    module = backbones.build(backbone.architecture, dtype)
    inputs = backbone.preprocessing.standardise(images.astype(jnp.float32) / 255)
    views = [inputs, inputs[:, :, ::-1]] if pooling.mirror else [inputs]
    stages: Any = module.apply(backbone.variables, jnp.concatenate(views), False)
    features = _pool(stages, pooling.grids) if pooling.grids else pooled(stages)
    return features.reshape(len(views), len(images), -1).mean(axis=0)


def _pool(stages: list[jax.Array], grids: tuple[int, ...]) -> jax.Array:
    if len(grids) != len(stages) or not any(grids):
        raise UsageError(
            f"analytic.grids needs one number for each of the backbone's {len(stages)} stages, "
            f"not all 0, and has {grids}."
        )
    parts = []
    for stage, grid in zip(stages, grids, strict=True):
        if grid == 0:
            continue
        part = pooled([stage]) if grid == 1 else _cell_means(stage, grid)
        parts.append(part / (jnp.linalg.norm(part, axis=-1, keepdims=True) + 1e-12))
    return jnp.concatenate(parts, axis=-1)


def _cell_means(stage: jax.Array, grid: int) -> jax.Array:
    if stage.ndim != 4 or stage.shape[1] % grid:
        raise UsageError(f"analytic.grids: {grid} does not divide a stage of {stage.shape[1:-1]}.")
    count, side = len(stage), stage.shape[1] // grid
    cells = stage.astype(jnp.float32).reshape(count, grid, side, grid, side, -1)
    return cells.mean(axis=(2, 4)).reshape(count, -1)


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
