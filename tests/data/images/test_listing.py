import os

import pytest

from real_jax.data.images import listing
from real_jax.support.errors import UsageError
from tests.data.samples import mock_bucket


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_links_are_followed_once_and_clutter_is_passed_over(tmp_path):
    wanted = ["a/1.JPG", "a/deep/er/2.Tiff"]
    clutter = ["a/._1.JPG", "a/Thumbs.db", "a/.git/3.png", "a/@eaDir/4.jpg", "__MACOSX/a/1.JPG"]
    root = touch(tmp_path / "root", *wanted, *clutter, "a/notes.txt", "../outside/5.png", "6.jpg")
    links = {"b": "../outside", "a/more": "../b", "a/loop": ".", "a/up": "..", "a/7.jpg": "7.jpg"}
    for link, target in links.items():
        (root / link).symlink_to(target)
    os.mkfifo(root / "a/pipe.jpg")
    classes, left_out = listing.list_classes(root)
    assert classes == {
        "a": [f"{root}/{name}" for name in (*wanted, "a/more/5.png")],
        "b": [f"{root}/b/5.png"],
    }
    other = [f"{root}/a/notes.txt", f"{root}/a/pipe.jpg"]
    assert left_out == listing.LeftOut([f"{root}/6.jpg"], [f"{root}/a/7.jpg"], other)
    assert list(listing.list_classes(root, exclude=[root / "a"])[0]) == ["b"]


def test_paths_in_a_bucket_keep_their_scheme(tmp_path, no_network):
    with mock_bucket(touch(tmp_path, "a/deep/1.png", "a/2.txt")):
        found = listing.list_photos("gs://mock/a")
    assert found == (["gs://mock/a/deep/1.png"], listing.LeftOut(other=["gs://mock/a/2.txt"]))


@pytest.mark.parametrize(
    "names",
    [
        ("train/a/1.jpg", "test/a/1.jpg", "notes/1.txt"),
        ("Train/1.jpg", "Valid/1.jpg"),
        ("train/a/1.jpg",),
    ],
)
def test_splits_are_not_taken_for_classes(names, tmp_path):
    with pytest.raises(UsageError, match=f"such as {tmp_path}/[Tt]rain"):
        listing.refuse_splits(touch(tmp_path, *names))


@pytest.mark.parametrize(
    "names",
    [("train/1.jpg",), ("train/1.jpg", "test/1.jpg", "bus/1.jpg"), ("train/a/1.jpg", "bus/1.jpg")],
)
def test_a_class_may_be_called_train(names, tmp_path):
    listing.refuse_splits(touch(tmp_path, *names))
    assert "train" in listing.list_classes(tmp_path)[0]
