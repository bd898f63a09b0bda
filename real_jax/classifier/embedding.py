"""From photo files to features, a few at a time."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from PIL import Image

from real_jax.classifier.ledger import content_hash
from real_jax.classifier.model import Example, refusal
from real_jax.data.images import photos
from real_jax.features.extraction import Extractor
from real_jax.features.feature_map import FeatureMap
from real_jax.support import devices
from real_jax.support.errors import UsageError
from real_jax.support.progress import log, progress

_MOST_DECODERS = 8  # Each may hold a few copies of a full-size photo.


class Embedder:
    """Holds the compiled backbone of a feature map."""

    def __init__(self, mapping: FeatureMap) -> None:
        extractor = Extractor(mapping.branches[0].backbone, mapping.branches[0].pooling)
        self._features = functools.partial(
            extractor.of_stream, mapping.branches[0].backbone.variables
        )
        self._fit = mapping.branches[0].backbone.preprocessing.fit

    def of_images(self, images: Iterable[Image.Image]) -> Iterator[np.ndarray]:
        return self._features(self._fit(photos.as_rgb(image)) for image in images)

    def of_files(
        self,
        paths: Sequence[str],
        unreadable: list[str],
        wanted: Callable[[int, int], bool] = lambda index, image_hash: True,
    ) -> Iterator[tuple[int, Example]]:
        """Each readable and wanted file, with its place in `paths`.

        Why a file cannot be read is appended to `unreadable`.
        """
        waiting: collections.deque[tuple[int, int]] = collections.deque()

        def pixels() -> Iterator[np.ndarray]:
            with progress("photos", len(paths)) as bar:
                for index, decoded in enumerate(self._decode_ahead(paths)):
                    bar.update()
                    try:
                        image = decoded.result()
                    except UsageError as error:
                        unreadable.append(str(error))
                        continue
                    if wanted(index, image_hash := content_hash(image)):
                        waiting.append((index, image_hash))
                        yield image

        for features in self._features(pixels()):
            index, image_hash = waiting.popleft()
            yield index, Example(paths[index], image_hash, features)

    def all_or_none(
        self,
        paths: Sequence[str],
        skip_unreadable: bool,
        wanted: Callable[[int, int], bool] = lambda index, image_hash: True,
    ) -> dict[int, Example]:
        """As `of_files`. After a file that dooms the call, the rest are only checked."""
        unreadable: list[str] = []

        def is_worth_embedding(index: int, image_hash: int) -> bool:
            return (skip_unreadable or not unreadable) and wanted(index, image_hash)

        examples = dict(self.of_files(paths, unreadable, is_worth_embedding))
        report_unreadable(unreadable, skip_unreadable and len(unreadable) < len(paths))
        return examples

    def _decode_ahead(self, paths: Sequence[str]) -> Iterator[Future[np.ndarray]]:
        workers = min(devices.usable_cores(), _MOST_DECODERS)
        with ThreadPoolExecutor(workers) as pool:
            ahead: collections.deque[Future[np.ndarray]] = collections.deque()
            for path in paths:
                ahead.append(pool.submit(lambda path: self._fit(photos.read(path)), path))
                if len(ahead) > 4 * workers:
                    yield ahead.popleft()
            yield from ahead


def report_unreadable(unreadable: list[str], skip: bool) -> None:
    if unreadable and not skip:
        raise refusal(
            f"{len(unreadable)} file(s) cannot be read. Mend or remove them; "
            "--skip-unreadable goes on with any others.",
            unreadable,
        )
    for reason in unreadable:
        log.warning(f"Skipped: {reason}")
