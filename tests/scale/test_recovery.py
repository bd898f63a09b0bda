"""Divergence, leftovers of a kill, and what joins hosts."""

import argparse
import sys

import jax
import numpy as np
import pytest
from etils import epath

from real_jax.cli import startup
from real_jax.experiment.run import run
from real_jax.experiment.streams import running
from real_jax.experiment.workdir.checkpoints import Checkpoints, History
from real_jax.experiment.workdir.folders import locked
from real_jax.support.errors import UsageError
from real_jax.training.step import TrainState


def test_a_diverged_loss_stops_the_run_and_keeps_the_last_checkpoint(tiny, tmp_path, monkeypatch):
    def diverging(state, batch, request):
        loss = np.nan if state.step == 5 else 1.0
        return state._replace(step=state.step + 1), {"loss": loss, "request": request.max()}

    monkeypatch.setattr(running, "build_step", lambda task: diverging)
    with pytest.raises(UsageError, match="diverged at step 6"):
        run(tiny({"checkpoint_seconds": "0"}), tmp_path)
    assert [path.name for path in tmp_path.glob("stages/*/checkpoints/*")] == ["4"]
    assert not any(tmp_path.glob("stages/*/backbone*"))


def test_weights_that_are_not_finite_never_replace_a_checkpoint(tmp_path):
    def state(step, value):
        params = {"w": np.full(2, value, np.float32)}
        return TrainState(np.array(step, np.int32), np.zeros(2, np.uint32), params, {}, (), None)

    checkpoints = Checkpoints(epath.Path(tmp_path))
    checkpoints.save(state(1, 7), History())
    with pytest.raises(UsageError, match="diverged"):
        checkpoints.save(state(2, np.inf), History())
    restored, _ = Checkpoints(epath.Path(tmp_path)).restore(state(0, 0))
    assert (restored.step, restored.params["w"].tolist()) == (1, [7, 7])


def test_only_the_lock_holder_removes_what_a_kill_left(tmp_path):
    leftover, own = tmp_path / f".results.json.{'0' * 32}.partial", tmp_path / ".notes.partial"
    with locked(epath.Path(tmp_path)):
        leftover.touch()
        own.touch()
        with pytest.raises(UsageError, match="Another run"), locked(epath.Path(tmp_path)):
            pass
        assert leftover.exists()
    with locked(epath.Path(tmp_path)):
        assert own.exists() and not leftover.exists()


@pytest.fixture
def join(monkeypatch):
    """The calls of a mock `jax.distributed.initialize` that some options lead to."""
    calls, parser = [], argparse.ArgumentParser()
    startup.add_run_options(parser)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *a, **k: calls.append((a, k)))
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def join(*words):
        startup._join_hosts(parser.parse_args(["--config=digits", *words]))
        return calls

    return join


def test_only_the_cluster_flag_detects_a_cluster(join):
    assert join() == []
    ((_, options),) = join("--coordinator=127.0.0.1:1", "--hosts=2", "--host=0")
    assert options["cluster_detection_method"] == "deactivate"
    assert options["coordinator_bind_address"] == "127.0.0.1:1"
    assert join("--cluster")[1] == ((None, None, None), {})


@pytest.mark.parametrize("words", [["--hosts=2"], ["--coordinator=a:1", "--hosts=2", "--host=2"]])
def test_incomplete_host_options_are_refused(words, join):
    with pytest.raises(UsageError, match="--coordinator=ADDRESS:PORT"):
        join(*words)
