import shutil

import pytest

from real_jax.experiment.run import run
from tests.experiment.phases.samples import DATASET, ONE_STAGE


@pytest.fixture(scope="package")
def finished(tiny, tmp_path_factory):
    """A workdir with one stage and the ridge head, and its results."""
    workdir = tmp_path_factory.mktemp("finished")
    return workdir, run(tiny(ONE_STAGE), workdir, dataset=DATASET)


@pytest.fixture
def workdir(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


@pytest.fixture
def rerun(tiny, workdir):
    def rerun(changes=None, dataset=DATASET, **options):
        return run(tiny({**ONE_STAGE, **(changes or {})}), workdir, dataset=dataset, **options)

    return rerun


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("real_jax.report.figures.accuracy_of_one_run", lambda results: b"")
