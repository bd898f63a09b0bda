"""TFDS and folders, their index, and subsets of their classes."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from real_jax.data.sources import records, shards, subsets
from real_jax.support.errors import Damaged, UsageError
from tests.data.samples import CLASSES, contents, pictures, write_tfds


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


def flip_a_bit(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("part", ["length", "label", "image"])
def test_a_changed_tfrecord_byte_is_refused(part, tfrecord_root, opened):
    shard = sorted(tfrecord_root.rglob("toy-train*"))[0]
    content = shard.read_bytes()
    label = content.index(b"label") + 11  # After the key, and the tags and lengths of three fields.
    assert content[label] == 0
    flip_a_bit(shard, {"length": 3, "label": label, "image": content.index(b"JFIF") + 500}[part])
    with pytest.raises(UsageError, match=f"{shard.name} is damaged: .* byte 0 fails its checksum"):
        opened(tfrecord_root)


@pytest.mark.parametrize("source", ["tfds_root", "tfrecord_root"])
def test_damage_after_indexing_is_found_on_reading(source, request, tmp_path, opened):
    root = shutil.copytree(request.getfixturevalue(source), tmp_path / "copy")
    train, shard = opened(root).train, sorted(root.rglob("toy-train*"))[0]
    flip_a_bit(shard, 400)
    with pytest.raises(Damaged, match=f"{shard.name} is damaged"):
        contents(train)


def test_the_checksum_is_that_of_tensorflows_writer(tmp_path):
    from tensorboardX.record_writer import RecordWriter  # It writes the same framing.

    writer = RecordWriter(path := str(tmp_path / "records"))
    writer.write(b"first")
    writer.write(b"second")
    writer.close()
    assert list(shards.TFRecords().scan(path)) == [(0, b"first"), (21, b"second")]


@pytest.mark.parametrize("damage", ["truncated", "flipped", "format 1"])
def test_a_damaged_or_old_index_is_made_anew(damage, photos, opened, tmp_path):
    expected, index = opened(photos).train, tmp_path / "index" / "train-files.safetensors"
    intact = index.read_bytes()
    if damage == "truncated":
        index.write_bytes(intact[:100])
    elif damage == "flipped":
        flip_a_bit(index, len(intact) // 2)
    else:
        save_file({"table": np.zeros((3, 2), np.uint64)}, index)
    assert opened(photos).train.fingerprint() == expected.fingerprint()
    assert index.read_bytes() == intact


def test_a_restart_reads_no_shard_again(tfds_root, opened, monkeypatch):
    first, scan, read = opened(tfds_root), shards.ArrayRecords.scan, []
    monkeypatch.setattr(
        shards.ArrayRecords, "scan", lambda *given: (read.append(r) or r for r in scan(*given))
    )
    assert opened(tfds_root).train.fingerprint() == first.train.fingerprint()
    assert len(read) == 1  # To see that the test split has labels.


@pytest.fixture
def files_read(monkeypatch):
    paths, read = [], records.read_file
    monkeypatch.setattr(records, "read_file", lambda path: paths.append(path) or read(path))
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


def test_the_two_imagenet_100s_share_nine_classes():
    podnet, pycil = (subsets.imagenet_100(name) for name in ("podnet100", "pycil100"))
    assert len(set(podnet)) == len(set(pycil)) == 100 and len(set(podnet) & set(pycil)) == 9
    assert (podnet[0], podnet[-1]) == ("n01440764", "n01855672")


def test_a_folder_of_one_imagenet_100_does_not_pass_for_the_other():
    names = subsets.imagenet_100("pycil100")
    assert subsets.choose(names, "pycil100") == list(range(100))
    with pytest.raises(UsageError, match="lacks 91 of the 100"):
        subsets.choose(names, "podnet100")
