"""Data sets that TFDS has prepared. Nothing here downloads, or needs TensorFlow."""

import contextlib
import dataclasses
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath

from real_jax.data.dataset import Dataset, Split, digest
from real_jax.data.images import decoding
from real_jax.data.sources import shards, subsets
from real_jax.data.sources.index import index_files
from real_jax.support.errors import UsageError

_INFO = "dataset_info.json"
_SPLITS_TO_SCORE = ("test", "validation", "val")


def default_root() -> str:
    return os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"


def find(root: epath.Path, name: str) -> epath.Path | None:
    """The latest version of `name[/config][:version]`; `root` may also be any folder below."""
    if (root / _INFO).exists():
        return root
    folder, _, version = name.partition(":")
    for parent in (root / folder, root):
        versions = [
            child
            for child in (parent.iterdir() if parent.is_dir() else ())
            if re.fullmatch(re.escape(version) or r"\d+\.\d+\.\d+", child.name)
            and (child / _INFO).exists()
        ]
        if versions:
            return max(versions, key=lambda path: [*map(int, re.findall(r"\d+", path.name))])
    infos = (root / folder).glob(f"*/{version or '*'}/{_INFO}") if (root / folder).is_dir() else ()
    if configs := sorted({f"{folder}/{info.parent.parent.name}" for info in infos}):
        raise UsageError(f"{folder} has configs. Set data.name to one of {', '.join(configs)}.")
    return None


def prepare_command(name: str, root: epath.Path) -> str:
    command = shlex.join(["python", "-m", "real_jax.data.prepare", name, str(root)])
    return f"pip install 'real_jax[tensorflow]' && {command}"


@dataclasses.dataclass(frozen=True)
class _Examples:
    """Reads the image and label of `tf.train.Example`s."""

    format: shards.TFRecords | shards.ArrayRecords
    image_key: str
    label_key: str
    proto: Any

    def parse(self, record: bytes) -> tuple[bytes, int]:
        fields = self.proto.FromString(record).features.feature
        return fields[self.image_key].bytes_list.value[0], *fields[self.label_key].int64_list.value

    def has_labels(self, path: str) -> bool:
        """ImageNet's `test` split, for one, has -1 for each label."""
        with _reporting_damage(path), contextlib.closing(self.format.scan(path)) as records:
            return self.parse(next(records)[1])[1] >= 0

    def scan(self, path: str, length: int) -> list[tuple[int, int, int]]:
        """Each image's position, label and digest."""
        rows: list[tuple[int, int, int]] = []
        with _reporting_damage(path):
            for position, record in self.format.scan(path):
                image, label = self.parse(record)
                decoding.check(image, f"Record {len(rows)} of {path}")
                if label < 0:
                    raise UsageError(f"Record {len(rows)} of {path} has no label.")
                rows.append((position, label, digest(image)))
        if len(rows) != length:
            raise _damaged(path, f"it has {len(rows)} of its {length} records")
        return rows


@dataclasses.dataclass(frozen=True)
class _Images:
    examples: _Examples
    paths: list[str]
    starts: np.ndarray  # The number of each shard's first image.
    positions: np.ndarray

    def __getitem__(self, index: int) -> bytes:
        path = self.paths[self._shard(index)]
        return self.examples.parse(self.examples.format.read(path, int(self.positions[index])))[0]

    def describe(self, index: int) -> str:
        shard = self._shard(index)
        return f"Record {index - self.starts[shard]} of {self.paths[shard]}"

    def _shard(self, index: int) -> int:
        return int(self.starts.searchsorted(index, "right")) - 1


def from_tfds(
    folder: epath.Path, cache: epath.Path, classes: str = "", workers: int = -1
) -> Dataset:
    """`folder` holds one version. Each shard is read once; `cache` remembers its labels."""
    import tensorflow_datasets as tfds  # Slow to import.

    info = tfds.builder_from_directory(folder).info
    examples = _examples_of(info)
    names = info.features[examples.label_key].names
    chosen = subsets.choose(names, classes)

    def shards_of(name: str) -> dict[str, int]:
        parts = info.splits[name].file_instructions if name in info.splits else []
        return {part.filename: part.examples_in_shard for part in parts}

    def split(name: str) -> Split:
        lengths = shards_of(name)
        table = index_files(
            list(lengths),
            lambda path: examples.scan(path, lengths[path]),
            3,
            cache / f"{name}-shards.safetensors",
            workers,
        )
        positions, labels, digests = table.T
        images = _Images(examples, list(lengths), np.cumsum([0, *lengths.values()]), positions)
        whole = Split(images, np.arange(len(table)), labels.astype(int), digests, workers)
        return subsets.keep(whole, chosen)

    if not shards_of("train"):
        raise UsageError(f"{folder} has no train split; it has {', '.join(info.splits)}.")
    train = split("train")
    if len(empty := np.setdiff1d(np.arange(len(chosen)), train.labels)):
        raise UsageError(
            f"{len(empty)} classes of {folder} have no training images, such as "
            f"{names[chosen[empty[0]]]!r}. List the others in a file, and give it as data.classes."
        )
    first_shards = ((name, path) for name in _SPLITS_TO_SCORE for path in [*shards_of(name)][:1])
    scored = next((name for name, path in first_shards if examples.has_labels(path)), None)
    return Dataset(train, split(scored) if scored else None, [names[place] for place in chosen])


def _examples_of(info: Any) -> _Examples:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.proto import tf_example_pb2

    image_key, label_key = info.supervised_keys or ("image", "label")
    kinds = {key: type(feature) for key, feature in info.features.items()}
    if (kinds.get(image_key), kinds.get(label_key)) != (
        tfds.features.Image,
        tfds.features.ClassLabel,
    ):
        raise UsageError(
            f"{info.data_dir} needs an Image and a ClassLabel, as its supervised keys or named "
            f"image and label. Its features are {', '.join(kinds)}."
        )
    file_format = info.file_format.value if info.file_format else "tfrecord"
    if file_format not in shards.FORMATS:
        raise UsageError(
            f"{info.data_dir} is stored as {file_format}, not as {' or '.join(shards.FORMATS)}. "
            f"Prepare it in another folder: {prepare_command(info.name, epath.Path('DIR'))}"
        )
    return _Examples(shards.FORMATS[file_format](), image_key, label_key, tf_example_pb2.Example)


@contextlib.contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    from google.protobuf.message import DecodeError

    try:
        yield
    except (DecodeError, IndexError, RuntimeError, StopIteration) as error:
        raise _damaged(path, str(error) or "it has no record") from error


def _damaged(path: str, how: str) -> UsageError:
    return UsageError(f"{path} is damaged: {how}. Copy or prepare it again.")
