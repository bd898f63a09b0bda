"""TFDS and folders, their index, and subsets of their classes."""

import json
import shutil
import socket
import struct
import unicodedata

import numpy as np
import pytest
from etils import epath

from benchmarks.imagenet_stand_in import write_tfds
from real_jax.data.sources import folder, shards, subsets
from real_jax.data.sources.opening import open_dataset
from real_jax.support.errors import UsageError
from tests.scale.images import CLASSES, pictures, write_folder


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("No network in tests.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not attempts


@pytest.fixture
def opened(tmp_path):
    def opened(path, name="toy", classes=""):
        return open_dataset(name, str(path), str(classes), epath.Path(tmp_path / "index"))

    return opened


@pytest.fixture
def photos(tmp_path, pairs):
    return write_folder(tmp_path / "photos", pairs)


@pytest.fixture
def tfrecord_root(tmp_path, tfds_root):
    """The same records, framed as TFRecord; the checksums, which are not read, are 0."""
    root = shutil.copytree(tfds_root, tmp_path / "tfrecord")
    for path in [*root.rglob("*.array_record*")]:
        records = [record for _, record in shards.ArrayRecords().scan(str(path))]
        framed = b"".join(struct.pack("<Q4x", len(r)) + r + bytes(4) for r in records)
        path.with_name(path.name.replace("array_record", "tfrecord")).write_bytes(framed)
        path.unlink()
    (info,) = root.rglob("dataset_info.json")
    info.write_text(json.dumps({**json.loads(info.read_text()), "fileFormat": "tfrecord"}))
    return root


def contents(split):
    return [(split.read(row)[0], split.labels[row]) for row in range(len(split))]


@pytest.mark.parametrize("source", ["tfds_root", "tfrecord_root", "photos"])
def test_each_source_gives_back_its_images_and_labels(source, request, opened, pairs):
    dataset = opened(request.getfixturevalue(source))
    assert dataset.class_names == CLASSES
    assert sorted(contents(dataset.train)) == sorted(pairs["train"])
    assert sorted(contents(dataset.test)) == sorted(pairs["test"])


def test_the_latest_version_is_found_from_any_level(tmp_path, opened):
    for version, count in (("1.9.0", 4), ("1.10.0", 8)):
        write_tfds(tmp_path, "toy", CLASSES, {"train": pictures(count, 0)}, version=version)
    (tmp_path / "toy" / "2.0.0.incomplete_X").mkdir()
    for path in (tmp_path, tmp_path / "toy", tmp_path / "toy" / "1.10.0"):
        assert len(opened(path).train) == 8
    assert len(opened(tmp_path, "toy:1.9.0").train) == 4


def test_a_data_set_with_configs_needs_one_named(tmp_path, tfds_root, opened, pairs):
    shutil.copytree(tfds_root / "toy", tmp_path / "toy" / "160px")
    with pytest.raises(UsageError, match="one of toy/160px"):
        opened(tmp_path)
    assert len(opened(tmp_path, "toy/160px").train) == len(pairs["train"])


def test_an_unlabelled_test_split_gives_way_to_validation(tmp_path, opened):
    train, validation = pictures(4, 0), pictures(3, 1)
    splits = {"train": train, "validation": validation, "test": [(train[0][0], -1)]}
    write_tfds(tmp_path, "toy", CLASSES, splits)
    assert contents(opened(tmp_path).test) == validation


def test_a_test_folder_without_classes_gives_way_to_val(photos, opened, pairs):
    (photos / "test").rename(photos / "val")
    (photos / "test").mkdir()
    (photos / "test" / "1.JPEG").write_bytes(pairs["test"][0][0])
    assert len(opened(photos).test) == len(pairs["test"])


def test_a_missing_data_set_names_the_command_that_prepares_it(tmp_path, opened, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "my data"))
    with pytest.raises(UsageError) as refusal:
        opened("", "cifar100")
    assert str(refusal.value).endswith(
        "pip install 'real_jax[tensorflow]' && "
        f"python -m real_jax.data.prepare cifar100 '{tmp_path}/my data'"
    )
    with pytest.raises(UsageError, match=r"ILSVRC2012_img_train\.tar"):
        opened("", "imagenet2012")


@pytest.mark.parametrize("source", ["tfds_root", "tfrecord_root"])
def test_a_damaged_or_missing_shard_is_named(source, request, tmp_path, opened):
    root = shutil.copytree(request.getfixturevalue(source), tmp_path / "copy")
    shard = sorted(root.rglob("toy-train*"))[1]
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(UsageError, match=f"{shard.name} is damaged"):
        opened(root)
    shard.unlink()
    with pytest.raises(UsageError, match=f"Cannot read .*{shard.name}"):
        opened(root)


def test_a_restart_reads_no_shard_again(tfds_root, opened, monkeypatch):
    first, scan, read = opened(tfds_root), shards.ArrayRecords.scan, []
    monkeypatch.setattr(
        shards.ArrayRecords, "scan", lambda *given: (read.append(r) or r for r in scan(*given))
    )
    assert opened(tfds_root).train.fingerprint() == first.train.fingerprint()
    assert len(read) == 1  # To see that the test split has labels.


@pytest.fixture
def files_read(monkeypatch):
    paths, read = [], folder._read
    monkeypatch.setattr(folder, "_read", lambda path: paths.append(path) or read(path))
    return paths


def test_a_restart_reads_only_the_files_that_changed(photos, opened, files_read, pairs):
    before = opened(photos).train
    files_read.clear()
    changed = photos / "train" / "ant" / "0004.JPEG"
    changed.write_bytes(pairs["test"][0][0])
    assert np.flatnonzero(opened(photos).train.digests != before.digests).tolist() == [1]
    assert files_read == [str(changed)]


def test_all_bad_files_are_named_at_once_and_the_rest_is_kept(photos, opened, files_read):
    cut, empty = photos / "train/bee/0001.JPEG", photos / "train/dog/0003.JPEG"
    cut.write_bytes(cut.read_bytes()[:-30])
    empty.write_bytes(b"")
    with pytest.raises(UsageError, match=r"0001\.JPEG cannot be read.*\n.*0003\.JPEG cannot be"):
        opened(photos)
    cut.unlink()
    empty.unlink()
    files_read.clear()
    assert len(opened(photos).train) == 139
    assert not any("/train/" in path for path in files_read)


@pytest.mark.parametrize("source", ["tfds_root", "photos"])
def test_a_class_list_selects_and_orders(source, request, tmp_path, opened, pairs):
    (listed := tmp_path / "classes.txt").write_text("dog\nant\n")
    dataset = opened(request.getfixturevalue(source), classes=listed)
    assert dataset.class_names == ["dog", "ant"]
    wanted = [(image, [3, 0].index(label)) for image, label in pairs["test"] if label in (0, 3)]
    assert sorted(contents(dataset.test)) == sorted(wanted)


def test_a_class_list_selects_among_the_digits(tmp_path, opened):
    (listed := tmp_path / "classes.txt").write_text("7\n2\n")
    dataset = opened("", "digits", listed)
    assert dataset.class_names == [7, 2] and set(dataset.train.labels) == {0, 1}


def test_a_class_list_as_windows_and_macos_save_it(tmp_path):
    text = unicodedata.normalize("NFD", "\ufeffsea lion \r\n\r\n\tcafé")
    (listed := tmp_path / "classes.txt").write_bytes(text.encode())
    assert subsets.choose(["ant", "café", "sea lion"], str(listed)) == [2, 1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"ant\nbea\n", "'bea'; its nearest name is 'bee'"),
        (b"ant\nbee\nant\n", "line 1 and on line 3"),
        (b"\n", "names no class"),
        ("ant\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_class_list_is_refused(content, words, tmp_path):
    (listed := tmp_path / "classes.txt").write_bytes(content)
    with pytest.raises(UsageError, match=words):
        subsets.choose(CLASSES, str(listed))


def test_the_two_imagenet_100s_share_nine_classes():
    podnet, pycil = (subsets.imagenet_100(name) for name in ("podnet100", "pycil100"))
    assert len(set(podnet)) == len(set(pycil)) == 100 and len(set(podnet) & set(pycil)) == 9
    assert (podnet[0], podnet[-1]) == ("n01440764", "n01855672")


def test_a_folder_of_one_imagenet_100_does_not_pass_for_the_other():
    names = subsets.imagenet_100("pycil100")
    assert subsets.choose(names, "pycil100") == list(range(100))
    with pytest.raises(UsageError, match="lacks 91 of the 100"):
        subsets.choose(names, "podnet100")
