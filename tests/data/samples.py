"""Small data sets in each layout, and a mock bucket to keep them in."""

import contextlib
import io
import json
import os
import struct
import time
from unittest import mock

import fsspec
import google_crc32c
import numpy as np
from etils import epath
from etils.epath import backend, gpath
from PIL import Image

from real_jax.data.sources import shards

CLASSES = ["ant", "bee", "cat", "dog"]


def encode(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def smooth(width, height):
    coarse = np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height))


def pictures(count, seed):
    """(JPEG, label) of many sizes, in which a class is a tint under much noise."""
    rng, tints = np.random.default_rng(seed), np.eye(len(CLASSES), 3) * 25 + 110
    pairs = []
    for label in np.arange(count) % len(CLASSES):
        coarse = rng.normal(tints[label], 45, (4, 4, 3)).clip(0, 255).astype(np.uint8)
        image = Image.fromarray(coarse).resize(rng.integers(16, 40, 2).tolist())
        pairs.append((encode(image), int(label)))
    return pairs


def contents(split):
    return [(split.read(row)[0], split.labels[row]) for row in range(len(split))]


def write_folder(root, pairs, names=CLASSES):
    for split, images in pairs.items():
        for number, (content, label) in enumerate(images):
            path = root / split / names[label] / f"{number:04}.JPEG"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return root


def write_tfds(root, name, class_names, splits, *, version="5.1.0", shard_length=256):
    """Writes (image file's content, label) pairs as ArrayRecord; returns the version's folder."""
    import tensorflow_datasets as tfds  # Slow to import.

    folder = root / name / version
    folder.mkdir(parents=True)
    features = {
        "image": tfds.features.Image(),
        "label": tfds.features.ClassLabel(names=class_names),
    }
    info = tfds.core.DatasetInfo(
        builder=tfds.core.DatasetIdentity(name, tfds.core.Version(version), str(folder), __name__),
        features=tfds.features.FeaturesDict(features),
        supervised_keys=("image", "label"),
    )
    writer = tfds.core.SequentialWriter(info, shard_length, file_format="array_record")
    writer.initialize_splits(list(splits))
    for split, pairs in splits.items():
        writer.add_examples({split: [{"image": image, "label": label} for image, label in pairs]})
    writer.close_all()
    return folder


def convert_to_tfrecord(root):
    """Rewrites the one data set that `write_tfds` put in `root`."""

    def checked(content):
        crc = google_crc32c.value(content)
        rotated = (crc >> 15) + (crc % 2**15 << 17)
        return content + struct.pack("<I", (rotated + 0xA282EAD8) & 0xFFFFFFFF)

    for path in [*root.rglob("*.array_record*")]:
        records = [record for _, record in shards.ArrayRecords().scan(str(path))]
        framed = b"".join(checked(struct.pack("<Q", len(r))) + checked(r) for r in records)
        path.with_name(path.name.replace("array_record", "tfrecord")).write_bytes(framed)
        path.unlink()
    (info,) = root.rglob("dataset_info.json")
    info.write_text(json.dumps({**json.loads(info.read_text()), "fileFormat": "tfrecord"}))
    return root


class Bucket(fsspec.AbstractFileSystem):
    """Serves a local folder as gs://mock, and notes each request, which takes `latency` seconds."""

    protocol, cachable = ("gs", "gcs"), False

    def __init__(self, folder, latency):
        super().__init__()
        self.folder, self.latency, self.requests = folder, latency, []

    def _request(self, path):
        self.requests.append(path)
        time.sleep(self.latency)
        return self.folder / self._strip_protocol(path).partition("/")[2]

    def _described(self, local):
        status, kind = local.stat(), "directory" if local.is_dir() else "file"
        name = os.path.normpath(f"mock/{local.relative_to(self.folder)}")
        return {"name": name, "type": kind, "size": status.st_size, "mtime": status.st_mtime}

    def info(self, path, **_):
        return self._described(self._request(path))

    def ls(self, path, detail=True, **_):
        entries = [self._described(child) for child in self._request(path).iterdir()]
        return entries if detail else [entry["name"] for entry in entries]

    def cat_file(self, path, start=None, end=None, **_):
        with open(self._request(path), "rb") as file:
            file.seek(start or 0)
            return file.read(-1 if end is None else end - file.tell())


@contextlib.contextmanager
def mock_bucket(folder, latency=0.0):
    """Within it, every gs:// path of this process leads to the folder, and none to a network.

    ArrayRecord's reader has a client of its own, so the folder must not hold that format.
    """
    assert not any(folder.rglob("*.array_record*"))
    bucket, filesystem = Bucket(folder, latency), fsspec.filesystem
    cached = type(backend.fsspec_backend)._get_filesystem

    def choose(name, **options):
        return bucket if name in Bucket.protocol else filesystem(name, **options)

    with (
        mock.patch.object(fsspec, "filesystem", choose),
        mock.patch.object(gpath, "_is_tf_installed", lambda: False),
        contextlib.ExitStack() as stack,
    ):
        cached.cache_clear()
        stack.callback(cached.cache_clear)
        assert epath.Path("gs://mock")._backend.fs("gs://mock") is bucket
        yield bucket
