"""From decoded photos to the features of all branches."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image

from real_jax.data.images import photos
from real_jax.features.branch import Branch
from real_jax.features.extraction import Extractor
from real_jax.support import devices

Inputs = tuple[np.ndarray, ...]  # Each branch's views of one photo.

_VIEWS_AN_ACCELERATOR = 24  # A single photo pays for a whole batch.


class Embedder:
    """Holds the compiled backbones of a feature map. Several threads may use it at once.

    On a CPU each view is embedded alone, so a photo's features are the same to the last bit,
    whichever photos come with it.
    """

    def __init__(self, branches: Sequence[Branch]) -> None:
        most = 1 if jax.default_backend() == "cpu" else _VIEWS_AN_ACCELERATOR
        self._branches = branches
        self._extractors = [
            Extractor(branch.backbone, branch.pooling, most_images_a_device=most)
            for branch in branches
        ]
        self._variables = [devices.replicate(branch.backbone.variables) for branch in branches]

    def prepare(self, image: Image.Image) -> Inputs:
        """Shrinks what `photos.load` returned to the backbones' inputs."""
        return tuple(branch.inputs(image) for branch in self._branches)

    def features(self, prepared: Iterable[Inputs]) -> Iterator[np.ndarray]:
        """Yields each photo's features, float32 [dim], reading at most two batches ahead."""
        copies = itertools.tee(prepared, len(self._branches))
        by_branch = itertools.starmap(self._of_branch, enumerate(copies))
        return map(np.concatenate, zip(*by_branch, strict=True))

    def of_images(self, images: Iterable[Any]) -> np.ndarray:
        """Returns the features, [n, dim], of paths, bytes, PIL images or arrays."""
        return np.stack([*self.features(self.prepare(photos.load(image)) for image in images)])

    def _of_branch(self, index: int, prepared: Iterable[Inputs]) -> Iterator[np.ndarray]:
        counts: collections.deque[int] = collections.deque()

        def views() -> Iterator[np.ndarray]:
            for inputs in prepared:
                counts.append(len(inputs[index]))
                yield from inputs[index]

        embedded = self._extractors[index].of_stream(self._variables[index], views())
        for first in embedded:
            yield np.mean([first, *itertools.islice(embedded, counts.popleft() - 1)], axis=0)
