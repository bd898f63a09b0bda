import pytest

from tests.data.samples import CLASSES, pictures, write_tfds


@pytest.fixture(scope="session")
def pairs():
    """Counts that no number of devices, hosts or shards divides."""
    return {"train": pictures(141, seed=0), "test": pictures(43, seed=1)}


@pytest.fixture(scope="session")
def tfds_root(tmp_path_factory, pairs):
    root = tmp_path_factory.mktemp("tfds")
    write_tfds(root, "toy", CLASSES, pairs, shard_length=50)
    return root
