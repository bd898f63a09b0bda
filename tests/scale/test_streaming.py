import contextlib
import dataclasses
import itertools
import multiprocessing
import threading

import jax
import numpy as np
import pytest
from etils import epath
from PIL import ExifTags, Image

from real_jax.data.augment.crops import Crops
from real_jax.data.dataset import Split
from real_jax.data.images.decoding import Original
from real_jax.data.images.jpeg import as_plain_jpeg
from real_jax.data.loading import fitting, streaming
from real_jax.data.loading.batches import epoch_order
from real_jax.data.loading.resident import resident_batches
from real_jax.data.sources.opening import open_dataset
from real_jax.experiment.config.loaders import batches_for
from real_jax.experiment.config.recipes import preprocessing_of
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError
from tests.scale.images import encode

TWO_VIEWS = Crops(views=2, min_area=0.2)
PREPROCESSING = Preprocessing(8, 8, (0.5,) * 3, (0.5,) * 3)


@dataclasses.dataclass
class Logged:
    """Records that note each read."""

    files: list
    reads: list = dataclasses.field(default_factory=list)

    def __getitem__(self, index):
        self.reads.append(index)
        return self.files[index]

    def describe(self, index):
        return f"file {index}"


def split_of(files, workers):
    numbers = np.arange(len(files))
    return Split(Logged(files), numbers, numbers.astype(np.int32), numbers, workers)


@pytest.fixture
def files(pairs):
    return [content for content, _ in pairs["train"]]


def take(batches, start, count):
    with contextlib.closing(batches(start)) as stream:
        return jax.device_get([*itertools.islice(stream, count)])


def cropped(split, start=0, count=6):
    return take(streaming.cropped_batches(split, 8, TWO_VIEWS, 40, seed=3), start, count)


def assert_same(ours, theirs):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), ours, theirs)


def test_workers_and_restarts_change_no_batch(files):
    expected = cropped(split_of(files, workers=0))
    assert_same(cropped(split_of(files, workers=2)), expected)
    assert_same(cropped(split_of(files, workers=2), start=3, count=3), expected[3:])
    assert (expected[0].images.dtype, expected[0].images.shape) == (np.uint8, (4, 10, 2, 8, 8, 3))
    rows = np.concatenate([epoch_order(len(files), 40, 3, epoch) for epoch in (0, 1)])[:6]
    np.testing.assert_array_equal([batch.labels.ravel() for batch in expected], rows)


def test_hosts_cut_different_views_that_make_up_the_global_batch(files, monkeypatch):
    same_image = split_of([encode(smooth(400, 300))] * 40, workers=0)
    whole = np.array([batch.images for batch in cropped(same_image, count=2)])
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(streaming.devices, "scatter", lambda batch: batch)
    shares = []
    for host in (0, 1):
        monkeypatch.setattr(jax, "process_index", lambda host=host: host)
        shares.append([batch.images for batch in cropped(same_image, count=2)])
    views = np.concatenate(shares, axis=1).reshape(160, -1)
    np.testing.assert_array_equal(views, whole.reshape(160, -1))
    assert len(np.unique(views, axis=0)) > 150  # Of 160; a few fall together by chance.


def test_a_resumed_step_reads_only_its_own_images_once(files):
    split = split_of(files, workers=0)
    (batch,) = cropped(split, start=6, count=1)
    assert split.records.reads == batch.labels.ravel().tolist()


def test_streaming_gives_the_batches_of_the_resident_loader(tfds_root, tmp_path):
    split = open_dataset("toy", str(tfds_root), "", epath.Path(tmp_path)).train
    images = fitting.load(split, range(len(split)), PREPROCESSING)
    resident = resident_batches(images, split.labels, TWO_VIEWS, 40, seed=3)
    streamed = streaming.fitted_batches(split, PREPROCESSING, TWO_VIEWS, 40, seed=3)
    assert_same(take(streamed, 2, 4), take(resident, 2, 4))


def test_resident_is_refused_where_it_would_change_the_views(tiny, files):
    config = tiny({"data.resize": "10", "data.loader": "resident"})
    with pytest.raises(UsageError, match=r"Set data\.loader to auto"):
        batches_for(config, split_of(files, 0), preprocessing_of(config))


def test_an_abandoned_stream_reads_a_bounded_way_ahead_and_leaves_nothing(files):
    threads, children = set(threading.enumerate()), set(multiprocessing.active_children())
    split = split_of(files * 100, workers=2)
    cropped(split, count=1)
    for thread in set(threading.enumerate()) - threads:
        thread.join(timeout=120)
        assert not thread.is_alive()
    assert set(multiprocessing.active_children()) <= children
    assert len(split.records.reads) <= 3 * 40


def test_a_worker_names_an_unreadable_image(files):
    with pytest.raises(UsageError, match="file 7 cannot be read"):
        cropped(split_of([*files[:7], b"<html>", *files[8:]], workers=2))


def smooth(width, height):
    coarse = np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height))


def sideways(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def cut(content, box, side=32):
    views = np.empty((1, side, side, 3), np.uint8)
    Original(content, "the file").cut(np.array([box]), views)
    return views[0].astype(int)


FORMS = {
    "rgb": encode,
    "progressive": lambda image: encode(image, progressive=True),
    "restart markers": lambda image: encode(image, restart_marker_rows=1),
    "grey": lambda image: encode(image.convert("L")),
    "cmyk": lambda image: encode(image.convert("CMYK")),
    "png": lambda image: encode(image.convert("RGBA"), "PNG"),
    "sideways": sideways,
    "trailing bytes": lambda image: encode(image) + b"\0\0",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "box", [(10, 20, 24, 30), (5, 9, 71, 90), (33, 50, 267, 350), (-8, 376, 32, 32)]
)
def test_a_crop_matches_pillows_in_silence(form, box, capfd):
    image, (top, left, height, width) = smooth(400, 300), box
    content = FORMS[form](image)
    image = image.convert("L").convert("RGB") if form == "grey" else image
    expected = image.crop((left, top, left + width, top + height))
    assert Original(content, "the file").size == (300, 400)
    error = np.abs(cut(content, box) - expected.resize((32, 32), Image.BILINEAR)).mean()
    assert error < 4  # Of 255: JPEG's loss, and edges that move by up to half a pixel of the view.
    assert capfd.readouterr().err == ""


def test_stopping_early_changes_no_pixel_of_imagenets_jpegs(shared_data, capfd):
    rng, shortened = np.random.default_rng(0), 0
    for path in sorted((shared_data / "imagenet-jpegs").iterdir()):
        jpeg = as_plain_jpeg(path.read_bytes())
        rows = int(rng.integers(1, jpeg.height))
        top, whole = jpeg.decode(1, rows), jpeg.decode(1, jpeg.height)
        np.testing.assert_array_equal(top[:rows], whole[:rows])
        shortened += len(top) < len(whole)
    assert shortened > 150 and capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_shrinking_does_not_alias(kind):
    noise = np.random.default_rng(0).integers(0, 256, (700, 700), np.uint8)
    assert cut(encode(Image.fromarray(noise), kind), (0, 0, 700, 700)).std() < noise.std() / 10
