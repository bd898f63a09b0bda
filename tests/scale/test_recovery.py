"""A run that diverges."""

import numpy as np
import pytest
from etils import epath

from real_jax.experiment.run import run
from real_jax.experiment.streams import running
from real_jax.experiment.workdir.checkpoints import Checkpoints, History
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
