import shutil

import pytest

import real_jax
from real_jax import cli
from real_jax.features import feature_map
from tests.classifier.samples import tiny_feature_map, write_classes


@pytest.fixture(scope="session")
def mapping():
    return tiny_feature_map()


@pytest.fixture(scope="session")
def workdir(tmp_path_factory, mapping):
    folder = tmp_path_factory.mktemp("workdir")
    feature_map.save(folder / feature_map.FILE_NAME, mapping)
    return folder


@pytest.fixture(scope="session")
def monday(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("monday"), ["red", "green"])


@pytest.fixture(scope="session")
def tuesday(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("tuesday"), ["green", "blue"], range(3, 5))


@pytest.fixture(scope="session")
def mondays_model(tmp_path_factory, workdir, monday):
    folder = tmp_path_factory.mktemp("model")
    real_jax.learn(folder, monday, backbone=workdir)
    return folder


@pytest.fixture
def shop(tmp_path, mondays_model):
    """A model of Monday's photos that the test may change."""
    return shutil.copytree(mondays_model, tmp_path / "shop")


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        assert cli.main([*map(str, arguments)]) == status, capsys.readouterr()
        return capsys.readouterr()

    return run
