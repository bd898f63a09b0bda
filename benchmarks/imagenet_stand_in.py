"""Runs the unchanged `imagenet1k` model through all four stages on a small TFDS stand-in.

    python -m benchmarks.imagenet_stand_in JPEG_FOLDER SCRATCH

The stand-in has ImageNet's name, classes and splits, with one training and one validation
image a class. It shows that the shapes run and fit; its accuracy means nothing.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import time
from pathlib import Path

from tensorflow_datasets.datasets.imagenet2012 import imagenet_common

from tests.data.samples import write_tfds

ROOT = Path(__file__).parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jpegs", type=Path)
    parser.add_argument("scratch", type=Path, help="a folder that does not exist yet")
    options = parser.parse_args()
    jpegs = [path.read_bytes() for path in sorted(options.jpegs.iterdir())]
    train, validation = (zip(itertools.cycle(jpegs[half::2]), range(1000)) for half in (0, 1))
    splits = {"train": train, "validation": validation, "test": [(jpegs[0], -1)]}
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
