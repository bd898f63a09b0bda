"""A run that is killed again and again ends with the files of an undisturbed one.

REAL_JAX_TEST_KILL_ROUNDS=N repeats that N times, each with other moments.
"""

import functools
import json
import os
import random
import signal

import pytest

from real_jax.support import archive
from tests.data.samples import pictures, write_folder
from tests.experiment.processes import finish, launch, watch_files

pytestmark = pytest.mark.slow

SETTINGS = {
    "phases": 2,
    "checkpoint_seconds": 0,
    "red.start": "random",  # All stages are stored alike, so two will do.
    **{f"{stage}.epochs": 2 for stage in ("supervised", "red")},
    **{f"{stage}.batch_size": 8 for stage in ("supervised", "red")},
}


@pytest.fixture(scope="module")
def run(tiny_overrides, tmp_path_factory):
    splits = {"train": pictures(32, seed=0), "test": pictures(8, seed=1)}
    folder = write_folder(tmp_path_factory.mktemp("data"), splits)
    settings = tiny_overrides | SETTINGS | {"data.path": folder}

    def run(workdir, *fatal):
        """Returns the exit status, and the lines of the log."""
        arguments = ["--config=digits", f"--workdir={workdir}"]
        arguments += [f"--config.{key}={value}" for key, value in settings.items()]
        log, watch = workdir.with_suffix(".log"), functools.partial(watch_files, workdir, *fatal)
        return finish(launch(arguments, log, disturb=watch)), log.read_text().splitlines()

    return run


def outcome(workdir):
    """Returns the results without their times, and the weights, features and predictions."""
    results = json.loads((workdir / "results.json").read_text())
    for record in (results, *results["stages"].values()):
        record.update(cpu_seconds=None, checksum=None)
    paths = [path for path in workdir.rglob("*.safetensors") if "checkpoints" not in path.parts]
    return results | {
        f"{path.relative_to(workdir)} {name}": array.tobytes()
        for path in paths
        for name, array in archive.load(path).arrays.items()
    }


@pytest.fixture(scope="module")
def undisturbed(run, tmp_path_factory):
    """Its outcome, and its distinct file operations in their order."""
    workdir = tmp_path_factory.mktemp("undisturbed") / "run"
    status, log = run(workdir)
    assert status == 0, log
    return outcome(workdir), [line for line in dict.fromkeys(log) if line.startswith("file:")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("REAL_JAX_TEST_KILL_ROUNDS", 1))))
def test_three_kills_change_nothing(seed, run, undisturbed, tmp_path):
    (expected, operations), rng, workdir = undisturbed, random.Random(seed), tmp_path / "run"

    def kill_at(*parts, delay=0.0):
        fatal = rng.choice([line for line in operations if all(part in line for part in parts)])
        status, log = run(workdir, fatal, delay)
        assert status == -signal.SIGKILL, (fatal, log)

    kill_at("stages/supervised", delay=rng.uniform(0, 0.1))
    kill_at("stages/red", "-tmp/_METADATA")
    assert any(workdir.rglob("*.orbax-checkpoint-tmp*"))  # It fell within a checkpoint's writing.
    kill_at("variants/")
    status, log = run(workdir)
    assert status == 0, log
    assert outcome(workdir) == expected
