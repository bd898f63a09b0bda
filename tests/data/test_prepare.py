"""TFDS's own `cifar100` builder, on an archive in the official layout from a loopback server."""

import functools
import http.server
import importlib.util
import io
import subprocess
import sys
import tarfile
import threading
from unittest import mock

import numpy as np
import pytest
from etils import epath
from PIL import Image

from real_jax.data import prepare
from real_jax.data.images import photos
from real_jax.data.sources.opening import open_dataset
from tests.data.samples import contents, mock_bucket

HAS_TENSORFLOW = importlib.util.find_spec("tensorflow") is not None
IMAGES_A_CLASS = 3

REDIRECT = """
import tensorflow_datasets as tfds
from tensorflow_datasets.image_classification.cifar import Cifar100
tfds.core.utils.gcs_utils._is_gcs_disabled = True
official = Cifar100._cifar_info.fget(type("Named", (), {{"name": "cifar100"}}))
Cifar100._cifar_info = official._replace(url="{url}/cifar-100-binary.tar.gz")
"""
PREPARE = {
    "array_record": "from real_jax.data import prepare; prepare.main()",
    "tfrecord": "import sys; Cifar100(data_dir=sys.argv[2]).download_and_prepare()",
}


def write_archive(path, names, images):
    members = {
        "fine_label_names.txt": "\n".join(names).encode(),
        "coarse_label_names.txt": "\n".join(f"group{n}" for n in range(20)).encode(),
    }
    for split, pairs in images.items():
        records = (bytes([y // 5, y]) + x.transpose(2, 0, 1).tobytes() for x, y in pairs)
        members[f"{split}.bin"] = b"".join(records)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(f"cifar-100-binary/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.skipif(not HAS_TENSORFLOW, reason="needs the tensorflow extra")
@pytest.mark.parametrize("file_format", PREPARE)
def test_what_the_stock_builder_prepares_is_read_back(file_format, shared_data, tmp_path, url):
    names = sorted(path.name for path in (shared_data / "cifar100" / "train").iterdir())
    images = {
        split: [
            (np.asarray(Image.open(path)), label)
            for label, name in enumerate(names)
            for path in sorted((shared_data / "cifar100" / split / name).iterdir())[:IMAGES_A_CLASS]
        ]
        for split in ("train", "test")
    }
    write_archive(tmp_path / "cifar-100-binary.tar.gz", names, images)
    script = REDIRECT.format(url=url) + PREPARE[file_format]
    subprocess.run([sys.executable, "-c", script, "cifar100", tmp_path / "tfds"], check=True)
    assert any(tmp_path.rglob(f"cifar100-train.{file_format}*"))

    dataset = open_dataset("cifar100", str(tmp_path / "tfds"), "", epath.Path(tmp_path / "index"))
    assert dataset.class_names == names
    for split, pairs in ((dataset.train, images["train"]), (dataset.test, images["test"])):
        read = [(photos.load(image).tobytes(), label) for image, label in contents(split)]
        assert sorted(read) == sorted((x.tobytes(), y) for x, y in pairs)


@pytest.mark.skipif(HAS_TENSORFLOW, reason="TensorFlow is installed")
def test_preparing_without_tensorflow_names_the_extra(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["prepare", "cifar100", str(tmp_path)])
    with pytest.raises(SystemExit):
        prepare.main()
    assert "real_jax[tensorflow]" in capsys.readouterr().err


@pytest.mark.parametrize(("path", "expected"), [("gs://mock", "tfrecord"), (".", "array_record")])
def test_a_bucket_gets_the_format_that_can_be_written_there(path, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["prepare", "imagenet2012", path])
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", tfds := mock.Mock())
    monkeypatch.setattr(prepare, "importlib", mock.Mock())  # As if TensorFlow were installed.
    with mock_bucket(tmp_path):
        prepare.main()
    assert tfds.builder.call_args.kwargs["file_format"] == expected
    tfds.builder().download_and_prepare.assert_called_once()
