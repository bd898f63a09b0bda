"""Folders of images, in the layouts in which they are published."""

import json
import os
import shutil

import pytest

from real_jax.data.protocol import plan
from real_jax.experiment.run import run
from real_jax.support.errors import UsageError
from tests.data.samples import CLASSES, contents, encode, smooth, write_folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def assert_holds(dataset, pairs):
    assert dataset.class_names == CLASSES
    assert sorted(contents(dataset.train)) == sorted(pairs["train"])
    assert sorted(contents(dataset.test)) == sorted(pairs["test"])


@pytest.mark.parametrize("names", ["train valid", "Train Validation", "TRAINING Testing"])
def test_split_folders_have_many_names(names, photos, opened, pairs):
    for old, new in zip(("train", "test"), names.split(), strict=True):
        (photos / old).rename(photos / new)
    assert_holds(opened(photos), pairs)


def test_test_is_preferred_to_val(photos, opened, pairs):
    write_folder(photos, {"val": pairs["test"][:4]})
    assert_holds(opened(photos), pairs)


@pytest.fixture
def tiny_imagenet(tmp_path, pairs):
    root, rows = tmp_path / "tiny-imagenet-200", []
    for number, (image, label) in enumerate(pairs["train"]):
        name = CLASSES[label]
        write(root / f"train/{name}/images/{name}_{number}.JPEG", image)
        write(root / f"train/{name}/{name}_boxes.txt", "")
    for number, (image, label) in enumerate(pairs["test"]):
        write(root / f"val/images/val_{number}.JPEG", image)
        rows.append(f"val_{number}.JPEG\t{CLASSES[label]}\t0\t32\t44\t62\n")
    write(root / "val/val_annotations.txt", "".join(rows))
    write(root / "test/images/test_0.JPEG", pairs["train"][0][0])
    write(root / "wnids.txt", "\n".join(CLASSES))
    return root


def test_tiny_imagenet_as_published(tiny_imagenet, opened, pairs):
    dataset = opened(tiny_imagenet, "tiny_imagenet")
    assert_holds(dataset, pairs)
    assert dataset.left_out.describe() == ["4 file(s) that are not photos (4 × .txt)"]


def test_a_label_file_that_does_not_fit_its_images(tiny_imagenet, opened, pairs):
    write(extra := tiny_imagenet / "val/images/extra.JPEG", pairs["test"][0][0])
    assert opened(tiny_imagenet).left_out.loose == [str(extra)]
    (tiny_imagenet / "val/images/val_3.JPEG").unlink()
    with pytest.raises(UsageError, match=r"names 1 missing image.*val_3"):
        opened(tiny_imagenet)


def test_an_incomplete_download_is_refused_also_at_the_first_row(tiny_imagenet, opened):
    (tiny_imagenet / "val/images/val_0.JPEG").unlink()
    with pytest.raises(UsageError, match=r"names 1 missing image.*val_0"):
        opened(tiny_imagenet)


@pytest.mark.parametrize("below", ["", "ILSVRC/Data/CLS-LOC"])
def test_kaggles_imagenet_as_published(below, tmp_path, opened, pairs):
    splits = write_folder(tmp_path / "kaggle/ILSVRC/Data/CLS-LOC", {"train": pairs["train"]})
    rows = ["ImageId,PredictionString\n"]
    for number, (image, label) in enumerate(pairs["test"]):
        write(splits / f"val/ILSVRC2012_val_{number:08}.JPEG", image)
        rows.insert(1, f"ILSVRC2012_val_{number:08},{f'{CLASSES[label]} 85 1 499 272 ' * 2}\n")
    write(splits / "test/ILSVRC2012_test_00000001.JPEG", pairs["train"][0][0])
    write(tmp_path / "kaggle/LOC_val_solution.csv", "".join(rows))
    assert_holds(opened(tmp_path / "kaggle" / below), pairs)


def test_undivided_class_folders_need_a_holdout_and_may_include_trains(photos, opened):
    (photos / "train/dog").rename(photos / "train/train")
    dataset = opened(photos / "train")
    assert dataset.class_names == ["ant", "bee", "cat", "train"]
    assert len(plan(dataset, phases=2, holdout=0.2).test) == 28
    with pytest.raises(UsageError, match=r"data\.holdout"):
        plan(dataset, phases=2)


def test_a_folder_of_data_sets_is_not_taken_for_classes(photos, opened):
    shutil.copytree(photos, photos.with_name("more"))
    with pytest.raises(UsageError, match="neither class folders"):
        opened(photos.parent)


def test_an_unlabelled_test_folder_leaves_the_holdout(photos, opened, pairs):
    shutil.rmtree(photos / "test")
    write(photos / "test/1.jpg", pairs["test"][0][0])
    assert len(plan(opened(photos), phases=2, holdout=0.2).test) == 28
    with pytest.raises(UsageError, match=r"no labelled test images.*test/1\.jpg"):
        plan(opened(photos), phases=2)


def test_a_half_sorted_split_is_refused_with_its_classes_and_loose_images(photos, opened):
    for name in ("cat", "dog"):
        for path in [*(photos / "test" / name).iterdir()]:
            path.rename(photos / "test" / path.name)
    with pytest.raises(UsageError, match=r"no test images.*cat, dog.*21 loose.*test/0002\.JPEG"):
        plan(opened(photos), phases=2)


def test_a_test_class_that_is_not_trained_is_refused(photos, opened):
    (photos / "test/dog").rename(photos / "test/Dog")
    with pytest.raises(UsageError, match="no training folder: Dog"):
        opened(photos)


def test_what_is_left_out_is_counted_and_reported(photos, opened, pairs, capsys):
    write(photos / "train/loose.jpg", pairs["test"][0][0])
    write(photos / "train/ant/scan.ppm", encode(smooth(8, 8), "PPM"))
    write(photos / "test/ant/raw.CR2", "")
    for link in ("train/elk", "train/ant/gone.jpg"):
        (photos / link).symlink_to("nowhere")
    curriculum = plan(opened(photos), phases=2)
    assert len(curriculum.train) == len(pairs["train"]) + 1
    counts = [curriculum.flaws[kind] for kind in ("loose_images", "dangling_links", "other_files")]
    assert counts == [1, 2, 1]
    warning = capsys.readouterr().err
    assert all(name in warning for name in ("loose.jpg", "train/elk", "gone.jpg", "1 × .cr2"))


def test_a_latin_1_class_folder_runs(photos, tiny, tmp_path):
    for split in ("train", "test"):
        os.rename(photos / split / "cat", os.fsencode(photos / split) + "/café".encode("latin-1"))
    config = tiny({"data.path": str(photos), "phases": "1", "analytic.backbone": "supervised"})
    run(config, tmp_path / "run")
    assert "caf\\xe9" in json.loads((tmp_path / "run/results.json").read_text())["class_order"]
