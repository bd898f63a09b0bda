import contextlib
import dataclasses
import itertools
import math
import tempfile
import threading
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from real_jax.data.augment.crops import Crops
from real_jax.data.dataset import Split
from real_jax.data.loading import filling, fitting, streaming
from real_jax.data.loading.batches import epoch_order
from real_jax.data.loading.resident import resident_batches
from real_jax.data.sources import staging
from real_jax.experiment.config.backbone import untrained_backbone
from real_jax.experiment.config.loaders import batches_for
from real_jax.models.preprocessing import Preprocessing
from real_jax.support.errors import UsageError
from real_jax.support.progress import log
from tests.data.samples import contents, encode, mock_bucket, smooth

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


def test_threads_and_restarts_change_no_batch(files):
    expected = cropped(split_of(files, workers=0))
    assert_same(cropped(split_of(files, workers=-1)), expected)
    assert_same(cropped(split_of(files, workers=-1), start=3, count=3), expected[3:])
    assert (expected[0].images.dtype, expected[0].images.shape) == (np.uint8, (4, 10, 2, 8, 8, 3))
    rows = np.concatenate([epoch_order(len(files), 40, 3, epoch) for epoch in (0, 1)])[:6]
    np.testing.assert_array_equal([batch.labels.ravel() for batch in expected], rows)


@pytest.mark.parametrize("source", ["photos", "tfds_root"])
def test_worker_processes_change_no_batch(source, request, opened):
    """All batches are held at once, so a buffer that was reused too early would show."""
    path = request.getfixturevalue(source)
    alone, shared = (
        take(streaming.cropped_batches(opened(path, workers=n).train, 8, TWO_VIEWS, 100, 3), 1, 12)
        for n in (0, 2)
    )
    assert_same(shared, alone)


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


def test_accelerators_get_processes_by_default_for_long_work(files, monkeypatch):
    split = split_of(files, workers=-1)
    assert filling._choose_workers(split, math.inf) == (1, False)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(filling.devices, "usable_cores", lambda: 16)
    assert filling._choose_workers(split, math.inf) == (16, True)
    assert filling._choose_workers(split, 100) == (1, False)


def test_views_may_have_a_size_of_their_own(files):
    split, crops = split_of(files, workers=0), Crops(views=5, min_area=0.2, max_area=0.5)
    small = take(
        streaming.cropped_batches(split, 8, dataclasses.replace(crops, size=4), 8, 3), 0, 1
    )
    assert small[0].images.shape == (4, 2, 5, 4, 4, 3)
    assert_same(small, take(streaming.cropped_batches(split, 4, crops, 8, 3), 0, 1))


def test_a_resumed_step_reads_only_its_own_images_once(files):
    split = split_of(files, workers=0)
    (batch,) = cropped(split, start=6, count=1)
    assert split.records.reads == batch.labels.ravel().tolist()


def test_streaming_gives_the_batches_of_the_resident_loader(tfds_root, opened):
    split = opened(tfds_root).train
    images = fitting.load(split, range(len(split)), PREPROCESSING)
    resident = resident_batches(images, split.labels, TWO_VIEWS, 40, seed=3)
    streamed = streaming.fitted_batches(split, PREPROCESSING, TWO_VIEWS, 40, seed=3)
    assert_same(take(streamed, 2, 4), take(resident, 2, 4))


def test_resident_is_refused_where_it_would_change_the_views(tiny, files):
    config = tiny({"data.resize": "10", "data.loader": "resident"})
    with pytest.raises(UsageError, match=r"Set data\.loader to auto"):
        batches_for(config, split_of(files, 0), untrained_backbone(config).preprocessing)


def test_an_abandoned_stream_reads_a_bounded_way_ahead_and_leaves_no_thread(files):
    threads, split = set(threading.enumerate()), split_of(files * 100, workers=-1)
    cropped(split, count=1)
    assert set(threading.enumerate()) <= threads
    assert len(split.records.reads) <= 4 * 40


@pytest.mark.parametrize("workers", [-1, 1])
def test_a_worker_names_an_unreadable_image(workers, photos, opened):
    split = opened(photos, workers=workers).train
    (photos / "train/dog/0007.JPEG").write_bytes(b"<html>")
    with pytest.raises(UsageError, match=r"0007\.JPEG cannot be read"):
        cropped(split)


@pytest.mark.parametrize(("source", "workers"), [("photos", -1), ("tfrecord_root", 1)])
def test_a_bucket_is_read_once_for_all_epochs(source, workers, request, opened, monkeypatch):
    monkeypatch.setattr(staging, "_SPARE_BYTES", 0)
    root = request.getfixturevalue(source)
    local = opened(root).train
    with mock_bucket(root.parent) as bucket:
        split = opened(f"gs://mock/{root.name}", workers=workers).train
        assert contents(split) == contents(local)
        bucket.requests.clear()
        staging.stage(split)
        assert len(bucket.requests) <= {"photos": 3 * 141, "tfrecord_root": 3 * 3}[source]
        bucket.requests.clear()
        assert not staging.reads_bucket(split)
        assert_same(cropped(split, count=10), cropped(local, count=10))
        assert not bucket.requests


def test_what_the_disk_cannot_hold_stays_in_the_bucket(photos, opened, monkeypatch, caplog):
    room = itertools.count(staging._SPARE_BYTES + 50 * 10**4, -(10**4))
    monkeypatch.setattr(staging.shutil, "disk_usage", lambda _: SimpleNamespace(free=next(room)))
    monkeypatch.setattr(log, "propagate", True)
    with mock_bucket(photos):
        assert_same(cropped(opened("gs://mock").train), cropped(opened(photos).train))
    assert f"{tempfile.gettempdir()} has no room for 91 of the 141 images" in caplog.text
