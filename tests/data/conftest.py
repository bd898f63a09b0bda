import shutil
import socket

import pytest
from etils import epath

from real_jax.data.sources.opening import open_dataset
from tests.data.samples import CLASSES, convert_to_tfrecord, pictures, write_folder, write_tfds


@pytest.fixture
def no_network(monkeypatch):
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise OSError("No network in tests.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not attempts


@pytest.fixture(scope="session")
def pairs():
    """Counts that no number of devices, hosts or shards divides."""
    return {"train": pictures(141, seed=0), "test": pictures(43, seed=1)}


@pytest.fixture(scope="session")
def tfds_root(tmp_path_factory, pairs):
    root = tmp_path_factory.mktemp("tfds")
    write_tfds(root, "toy", CLASSES, pairs, shard_length=50)
    return root


@pytest.fixture
def tfrecord_root(tmp_path, tfds_root):
    return convert_to_tfrecord(shutil.copytree(tfds_root, tmp_path / "tfrecord"))


@pytest.fixture
def photos(tmp_path, pairs):
    return write_folder(tmp_path / "photos", pairs)


@pytest.fixture
def opened(tmp_path, no_network):
    def opened(path, name="toy", classes="", workers=-1):
        return open_dataset(name, str(path), str(classes), epath.Path(tmp_path / "index"), workers)

    return opened
