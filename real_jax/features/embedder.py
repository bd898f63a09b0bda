"""From decoded photos to the features of all branches."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from real_jax.data.images import photos
from real_jax.features.branch import Branch
from real_jax.features.extraction import Extractor

Inputs = tuple[np.ndarray, ...]  # What each branch sees of one photo.


class Embedder:
    """Holds the compiled backbones of a feature map. Several threads may use it at once."""

    def __init__(self, branches: Sequence[Branch]) -> None:
        self._branches = branches
        self._extractors = [Extractor(branch.backbone, branch.pooling) for branch in branches]

    def prepare(self, image: Image.Image) -> Inputs:
        """Shrinks what `photos.load` returned to the backbones' inputs."""
        return tuple(branch.backbone.preprocessing.fit(image) for branch in self._branches)

    def features(self, prepared: Iterable[Inputs]) -> Iterator[np.ndarray]:
        """Yields each photo's features, float32 [dim], reading at most two batches ahead."""
        copies = itertools.tee(prepared, len(self._branches))

        def of_branch(index: int) -> Iterator[np.ndarray]:
            variables = self._branches[index].backbone.variables
            return self._extractors[index].of_stream(variables, (i[index] for i in copies[index]))

        return map(np.concatenate, zip(*map(of_branch, range(len(copies))), strict=True))

    def of_images(self, images: Iterable[Any]) -> np.ndarray:
        """Returns the features, [n, dim], of paths, bytes, PIL images or arrays."""
        return np.stack([*self.features(self.prepare(photos.load(image)) for image in images)])
