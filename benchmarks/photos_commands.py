"""The time and the memory of whole commands."""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from benchmarks.timing import print_table
from real_jax.classifier import inputs
from real_jax.classifier.backbones import empty_model
from real_jax.features import feature_map
from real_jax.models import backbone as backbones


def run(*arguments: object) -> tuple[float, float]:
    """The command's seconds, and its peak memory in MB (on Linux)."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "real_jax", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def camera_photos(folder: Path, scratch: Path) -> list[Path]:
    """Three folders, each of one class of twenty JPEGs, enlarged to 12 megapixels with grain."""
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for index, path in enumerate(inputs.list_photos(folder)[:60]):
        target = scratch / f"day{index // 20}" / f"class{index // 20}" / f"{index}.jpg"
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))) + grain
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(target, quality=92)
    return [scratch / f"day{day}" for day in range(3)]


def commands(folder: Path, scratch: Path) -> None:
    first, *later = camera_photos(folder, scratch)
    photo = next(first.glob("*/*.jpg"))
    with tempfile.TemporaryDirectory(dir=scratch) as model:
        runs = {
            "learn, new model": [run("learn", model, first)],
            "learn, one more class": [run("learn", model, day) for day in later],
            "predict one photo": [run("predict", model, photo) for _ in range(3)],
            "--help": [run("--help") for _ in range(3)],
        }
    print(f"A photo is {np.mean([p.stat().st_size for p in first.glob('*/*')]) / 1e6:.1f} MB.")
    rows = ([name, ", ".join(f"{s:.2f}" for s, _ in each)] for name, each in runs.items())
    print_table(["command", "seconds"], rows)


def memory(root: Path, scratch: Path) -> None:
    """With the default's image size, feature size and width, but a backbone that costs nothing."""
    default = empty_model(None, None, ()).feature_map
    (branch,) = default.branches
    architecture = {"kind": "vit", "patch": 70, "width": len(default.buffer), "depth": 1}
    pixels = np.zeros((1, *[branch.backbone.preprocessing.size] * 2, 3), np.float32)
    variables = backbones.build(architecture).init(jax.random.key(0), pixels, False)
    light = dataclasses.replace(branch.backbone, architecture=architecture, variables=variables)
    paths, rows = inputs.list_photos(root / "test"), []
    for count in (1000, 10000):
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            work = Path(name)
            mapping = dataclasses.replace(
                default, branches=(dataclasses.replace(branch, backbone=light),)
            )
            feature_map.save(work / "run" / feature_map.FILE_NAME, mapping)
            for path in paths[:count]:
                link = work / "photos" / Path(path).parent.name / Path(path).name
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(Path(path).resolve())
            learn = run("learn", work / "model", work / "photos", "--backbone", work / "run")
            predict = run("predict", work / "model", work / "photos", "--format", "csv")
        rows.append([count, learn[0], round(learn[1]), predict[0], round(predict[1])])
    print_table(["photos", "learn, s", "learn, MB", "predict, s", "predict, MB"], rows)
