"""Runs the unchanged `imagenet1k` model through all four stages on a small TFDS stand-in.

    python -m benchmarks.imagenet_stand_in JPEG_FOLDER SCRATCH

The stand-in has ImageNet's name, classes and splits, with one training image a class, taken
from the JPEGs in turn. It shows that the shapes run and fit; its accuracy means nothing.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow_datasets as tfds
from tensorflow_datasets.datasets.imagenet2012 import imagenet_common

ROOT = Path(__file__).parents[1]


def write_tfds(
    root: Path,
    name: str,
    class_names: list[str],
    splits: Mapping[str, Iterable[tuple[bytes, int]]],
    *,
    version: str = "5.1.0",
    shard_length: int = 256,
) -> Path:
    """Writes (image file's content, label) pairs as ArrayRecord; returns the version's folder."""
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jpegs", type=Path)
    parser.add_argument("scratch", type=Path, help="a folder that does not exist yet")
    options = parser.parse_args()
    jpegs = [path.read_bytes() for path in sorted(options.jpegs.iterdir())]
    train = list(zip(itertools.cycle(jpegs), range(1000)))
    splits = {"train": train, "validation": train[::10], "test": [(jpegs[0], -1)]}
    names = imagenet_common.label_names_file().read_text().split()
    write_tfds(options.scratch / "tfds", "imagenet2012", names, splits)

    overrides = {"data.path": options.scratch / "tfds", "phases": 2}
    for stage in ("supervised", "simsiam", "red"):
        overrides |= {f"{stage}.epochs": 1, f"{stage}.batch_size": 20}
    command = [sys.executable, ROOT / "launch/main.py", f"--config={ROOT}/configs/imagenet1k.py"]
    command += [f"--workdir={options.scratch / 'run'}"]
    command += [f"--config.{key}={value}" for key, value in overrides.items()]
    start = time.monotonic()
    subprocess.run(command, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(
        f"{time.monotonic() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} core-seconds, "
        f"peak memory {peak:.1f} GB"
    )


if __name__ == "__main__":
    main()
