"""The streaming loader against a Pillow loop, in images a core-second, and its memory.

    python -m benchmarks.loader JPEG_FOLDER [rates] [memory]

Both sides read files and cut the same kind of boxes. Pillow also flips, and does SimSiam's colour
work; the loader leaves those to the devices, and its time includes the transfer to them.
"""

import argparse
import contextlib
import functools
import itertools
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np
from etils import epath
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.timing import peak_memory_gb, print_table
from real_jax.data.augment.crops import Crops, sample_boxes
from real_jax.data.augment.views import Augmentation, augment
from real_jax.data.dataset import Split
from real_jax.data.loading import fitting
from real_jax.data.loading.streaming import cropped_batches
from real_jax.data.sources.opening import open_dataset
from real_jax.models.preprocessing import Preprocessing

SIDE, BATCH_SIZE, REPEATS = 224, 64, 5
CROPS = {"one view": Crops(1, 0.08), "SimSiam's two views": Crops(2, 0.2)}
PREPROCESSING = Preprocessing(SIDE, 256, (0.5,) * 3, (0.5,) * 3)


def linked_folder(root: Path, paths: list[Path], copies: int) -> Split:
    for copy in range(copies):
        (folder := root / "train" / str(copy)).mkdir(parents=True)
        for path in paths:
            (folder / path.name).symlink_to(path.resolve())
    return open_dataset("", str(root), "", epath.Path(root / "index")).train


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


def loader_epoch(split: Split, crops: Crops, side: int = SIDE) -> None:
    with contextlib.closing(cropped_batches(split, side, crops, BATCH_SIZE, seed=0)(0)) as stream:
        for batch in itertools.islice(stream, len(split) // BATCH_SIZE):
            jax.block_until_ready(batch)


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

    Image.new("RGB", (16, 16)).save(scratch / "tiny.jpg")
    tiny = linked_folder(scratch / "tiny", [scratch / "tiny.jpg"], len(paths))
    colour = Augmentation(colour=True, blur=0.5)
    distort = jax.jit(jax.vmap(lambda k, views: augment(k, views, None, colour, PREPROCESSING)))
    keys = jax.random.split(jax.random.key(0), len(paths) // 8)
    views = np.zeros((len(keys), 2, SIDE, SIDE, 3), np.uint8)
    centre, bare = core_rates(
        len(paths),
        lambda: fitting.load(split, range(len(split)), PREPROCESSING),
        lambda: loader_epoch(tiny, CROPS["one view"], side=8),
    )
    (on_device,) = core_rates(len(keys), lambda: distort(keys, views).block_until_ready())
    others = {
        "Centre crops for features": centre,
        "8-pixel views of 16-pixel JPEGs: the loader's overhead": bare,
        "SimSiam's colour work, with this CPU as the device": on_device,
    }
    print_table(["Part", "Images a core-second"], others.items())


def _peak_after_an_epoch(paths: list[Path], root: Path, copies: int) -> float:
    loader_epoch(linked_folder(root, paths, copies), CROPS["SimSiam's two views"])
    return peak_memory_gb()


def memory(paths: list[Path], scratch: Path) -> None:
    rows = []
    for copies in (5, 50):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(_peak_after_an_epoch, paths, scratch / str(copies), copies)
            rows.append([copies * len(paths), peak.result()])
    print_table(["Images", "Peak GB over indexing and an epoch"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jpegs", type=Path)
    parser.add_argument("parts", nargs="*", default=["memory", "rates"], help="memory, rates")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in (memory, rates):  # A child's peak starts from its parent's, so memory is first.
            if part.__name__ in options.parts:
                part(sorted(options.jpegs.iterdir()), Path(scratch))


if __name__ == "__main__":
    main()
