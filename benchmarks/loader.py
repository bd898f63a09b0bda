"""The streaming loader on real JPEGs: its rates, its cost to the main process, and its memory.

    python -m benchmarks.loader JPEG_FOLDER [memory] [rates] [early_stop] [main_process] [bucket]

In `rates`, a Pillow loop reads the same files and cuts the same kind of boxes. Pillow also flips,
and does SimSiam's colour work; the loader leaves those to the devices.
"""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from timeit import timeit
from unittest import mock

import jax
import numpy as np
from etils import epath
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.timing import peak_memory_gb, print_table
from real_jax.data.augment.crops import Crops, sample_boxes
from real_jax.data.augment.views import Augmentation, augment
from real_jax.data.dataset import Split
from real_jax.data.images.jpeg import PlainJpeg
from real_jax.data.loading import fitting
from real_jax.data.loading.batches import Batch
from real_jax.data.loading.streaming import cropped_batches
from real_jax.data.sources.opening import open_dataset
from real_jax.models.preprocessing import Preprocessing
from tests.data.samples import convert_to_tfrecord, mock_bucket, write_tfds

SIDE, BATCH_SIZE, REPEATS = 224, 64, 5
CROPS = {"one view": Crops(1, 0.08), "SimSiam's two views": Crops(2, 0.2)}
PREPROCESSING = Preprocessing(SIDE, 256, (0.5,) * 3, (0.5,) * 3)


def opened(path: Path | str, index: Path) -> Split:
    return open_dataset("jpegs", str(path), "", epath.Path(index)).train


def linked_folder(root: Path, paths: list[Path], copies: int) -> Split:
    for copy in range(copies):
        (folder := root / "train" / str(copy)).mkdir(parents=True)
        for path in paths:
            (folder / path.name).symlink_to(path.resolve())
    return opened(root, root / "index")


def pillow_colour(view: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.8:
        for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            view = enhancer(view).enhance(rng.uniform(0.6, 1.4))
        hue, *rest = view.convert("HSV").split()
        shifted = Image.fromarray(np.asarray(hue) + np.uint8(rng.integers(-25, 26) % 256))
        view = Image.merge("HSV", (shifted, *rest)).convert("RGB")
    if rng.random() < 0.2:
        view = view.convert("L").convert("RGB")
    if rng.random() < 0.5:
        view = view.filter(ImageFilter.GaussianBlur(rng.uniform(0.1, 2)))
    return view


def pillow_epoch(paths: list[Path], boxes: np.ndarray) -> None:
    rng = np.random.default_rng(0)
    for start in range(0, len(paths), BATCH_SIZE):
        views = []
        for path, its_boxes in zip(paths[start : start + BATCH_SIZE], boxes[start:], strict=False):
            image = Image.open(path).convert("RGB")
            for top, left, height, width in its_boxes.tolist():
                view = image.crop((left, top, left + width, top + height))
                view = view.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
                view = pillow_colour(view, rng) if len(its_boxes) == 2 else view
                if rng.random() < 0.5:
                    view = view.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
                views.append(np.asarray(view))
        np.stack(views)


def stream(split: Split, crops: Crops, workers: int) -> contextlib.closing:
    split = dataclasses.replace(split, workers=workers)
    return contextlib.closing(cropped_batches(split, SIDE, crops, BATCH_SIZE, seed=0)(0))


def consume(batches: Iterator[Batch], num_images: int) -> None:
    for batch in itertools.islice(batches, num_images // BATCH_SIZE):
        jax.block_until_ready(batch)


def loader_epoch(split: Split, crops: Crops, workers: int = 0) -> None:
    with stream(split, crops, workers) as batches:
        consume(batches, len(split))


def core_rates(count: int, *calls: Callable[[], object]) -> list[float]:
    """The median images a core-second of each call; they take turns, after one turn to warm up."""

    def core_seconds(call: Callable[[], object]) -> float:
        start = time.process_time()
        call()
        return time.process_time() - start

    turns = [[core_seconds(call) for call in calls] for _ in range(1 + REPEATS)][1:]
    return [count / statistics.median(times) for times in zip(*turns, strict=True)]


def rates(paths: list[Path], scratch: Path) -> None:
    paths = paths[: len(paths) // BATCH_SIZE * BATCH_SIZE]
    split, rows = linked_folder(scratch / "rates", paths, 1), []
    sizes = np.array([Image.open(path).size[::-1] for path in paths])
    for name, crops in CROPS.items():
        boxes = sample_boxes(np.random.default_rng(0), sizes, crops)
        pillow, ours = core_rates(
            len(paths),
            functools.partial(pillow_epoch, paths, boxes),
            functools.partial(loader_epoch, split, crops),
        )
        rows.append([name, pillow, ours, ours / pillow])
    print_table(["Images a core-second", "Pillow", "Loader", "Ratio"], rows)

    colour = Augmentation(colour=True, blur=0.5)
    distort = jax.jit(jax.vmap(lambda k, views: augment(k, views, None, colour, PREPROCESSING)))
    keys = jax.random.split(jax.random.key(0), len(paths) // 8)
    views = np.zeros((len(keys), 2, SIDE, SIDE, 3), np.uint8)
    (centre,) = core_rates(
        len(paths), lambda: fitting.load(split, range(len(split)), PREPROCESSING)
    )
    (on_device,) = core_rates(len(keys), lambda: distort(keys, views).block_until_ready())
    others = {
        "Centre crops for features": centre,
        "SimSiam's colour work, with this CPU as the device": on_device,
    }
    print_table(["Part", "Images a core-second"], others.items())


def early_stop(paths: list[Path], scratch: Path) -> None:
    """What it gains to end the JPEG's decoding at the crop's last row."""
    split, rows = linked_folder(scratch / "early_stop", paths, 2), []

    def decoding_all_rows(crops: Crops) -> None:
        def whole(jpeg: PlainJpeg, rows: int) -> np.ndarray:
            return np.frombuffer(jpeg.content, np.uint8)

        with mock.patch.object(PlainJpeg, "_cut_after", whole):
            loader_epoch(split, crops)

    for name, crops in CROPS.items():
        whole, ours = core_rates(
            len(split) // BATCH_SIZE * BATCH_SIZE,
            functools.partial(decoding_all_rows, crops),
            functools.partial(loader_epoch, split, crops),
        )
        rows.append([name, whole, ours, ours / whole])
    print_table(["Images a core-second", "All rows", "Early stop", "Ratio"], rows)


def main_process(paths: list[Path], scratch: Path) -> None:
    """The CPU time of all threads of the main process. A CPU device takes batches with no copy."""
    split, count, rows = linked_folder(scratch / "main_process", paths, 5), 32 * BATCH_SIZE, []
    for name, crops in CROPS.items():
        costs = []
        for workers in (0, 2):
            with stream(split, crops, workers) as batches:
                consume(batches, count // 4)
                start = time.process_time()
                consume(batches, count)
                costs.append(1e6 * (time.process_time() - start) / count)
        rows.append([name, *costs])
    print_table(["Main process, µs an image", "No workers", "Two worker processes"], rows)


def bucket(paths: list[Path], scratch: Path) -> None:
    """Seconds an epoch, from the local disk and from a mock bucket with 30 ms a request."""
    root, rows = scratch / "bucket", []
    count = len(linked_folder(root / "folder", paths, 8))
    pairs = [(path.read_bytes(), 0) for path in paths] * 8
    write_tfds(root / "TFRecord", "jpegs", ["all"], {"train": pairs}, shard_length=400)
    convert_to_tfrecord(root / "TFRecord")
    with mock_bucket(root, latency=0.03) as mocked:
        for name in ("folder", "TFRecord"):
            splits = [opened(f"{top}/{name}", scratch / name) for top in (root, "gs://mock")]
            mocked.requests.clear()
            seconds = []
            for split in splits:
                with stream(split, CROPS["one view"], workers=2) as batches:
                    epochs = [timeit(lambda: consume(batches, count), number=1) for _ in range(6)]
                seconds += [epochs[0], statistics.median(epochs[1:])]
            rows.append([name, *seconds, seconds[3] / seconds[1], len(mocked.requests)])
    columns = ["Local, first", "later", "Bucket, first", "later", "Ratio, later", "Requests"]
    print_table([f"Seconds for {count} images", *columns], rows)


def _peak_after_an_epoch(paths: list[Path], root: Path, copies: int) -> float:
    loader_epoch(linked_folder(root, paths, copies), CROPS["SimSiam's two views"], workers=2)
    return peak_memory_gb()


def memory(paths: list[Path], scratch: Path) -> None:
    rows = []
    for copies in (5, 50):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(_peak_after_an_epoch, paths, scratch / str(copies), copies)
            rows.append([copies * len(paths), peak.result()])
    print_table(["Images", "Peak GB of the main process, over indexing and an epoch"], rows)


def main() -> None:
    # A child's peak starts from its parent's, so memory comes first.
    parts = {part.__name__: part for part in (memory, rates, early_stop, main_process, bucket)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jpegs", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, part in parts.items():
            if name in options.parts:
                part(sorted(options.jpegs.iterdir()), Path(scratch))


if __name__ == "__main__":
    main()
