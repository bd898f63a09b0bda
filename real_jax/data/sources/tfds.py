"""Data sets that TFDS has prepared. Nothing here downloads, or needs TensorFlow."""

import contextlib
import dataclasses
import os
import re
import shlex
from typing import Any

import numpy as np
from etils import epath

from real_jax.data.dataset import Dataset, Split, digest
from real_jax.data.images import decoding
from real_jax.data.sources import records, shards, subsets
from real_jax.data.sources.index import index_files
from real_jax.support.errors import UsageError

_INFO = "dataset_info.json"
_SPLITS_TO_SCORE = ("test", "validation", "val")


def default_root() -> str:
    """Returns the folder in which TFDS keeps data sets."""
    return os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"


def find(root: epath.Path, name: str) -> epath.Path | None:
    """Returns the folder of `name[/config][:version]`. `root` may also be a folder on its path."""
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
    """Returns the shell command that downloads and prepares a data set."""
    command = shlex.join(["python", "-m", "real_jax.data.prepare", name, str(root)])
    return f"pip install 'real_jax[tensorflow]' && {command}"


@dataclasses.dataclass(frozen=True)
class _Examples:
    """Reads the image and label of `tf.train.Example`s."""

    format: shards.TFRecords | shards.ArrayRecords
    image_key: str
    label_key: str
    proto: Any

    def has_labels(self, path: str) -> bool:
        """ImageNet's `test` split, for one, has -1 for each label."""
        with contextlib.closing(self.format.scan(path)) as scanned:
            return self._parse(next(scanned, (0, b""))[1], path)[1] >= 0

    def scan(self, path: str, length: int) -> list[tuple[int, ...]]:
        """Each image's label, its digest, and its place as `records.Shards` takes it."""
        rows: list[tuple[int, ...]] = []
        for position, record in self.format.scan(path):
            image, label = self._parse(record, path)
            decoding.check(image, f"Record {len(rows)} of {path}")
            if label < 0:
                raise UsageError(f"Record {len(rows)} of {path} has no label.")
            start = record.index(image)
            rows.append((label, digest(image), position, len(record), start, start + len(image)))
        if len(rows) != length:
            raise shards.damaged(path, f"it has {len(rows)} of its {length} records")
        return rows

    def _parse(self, record: bytes, path: str) -> tuple[bytes, int]:
        from google.protobuf.message import DecodeError

        try:
            fields = self.proto.FromString(record).features.feature
            image, label = fields[self.image_key].bytes_list, fields[self.label_key].int64_list
            return image.value[0], label.value[0]
        except (DecodeError, IndexError) as error:
            raise shards.damaged(path, "a record lacks its image or its label") from error


def from_tfds(
    folder: epath.Path, cache: epath.Path, classes: str = "", workers: int = -1
) -> Dataset:
    """Returns the data set in one version's folder. `cache` remembers what each shard holds."""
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
            6,
            cache / f"{name}-shards.safetensors",
            workers,
        )
        labels, digests, places = table[:, 0], table[:, 1], table[:, 2:].copy()
        starts = np.cumsum([0, *lengths.values()])
        images = records.located(
            records.Shards(examples.format, [*lengths], starts, places), folder
        )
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
