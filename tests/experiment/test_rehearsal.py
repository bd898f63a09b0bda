"""`real-jax run --check`."""

import pytest

from real_jax import analytic
from real_jax.cli import main
from real_jax.experiment import rehearsal
from real_jax.experiment.workdir.checkpoints import Checkpoints


@pytest.fixture
def check(tiny_overrides, tmp_path):
    def check(**changes):
        settings = (f"--config.{key}={value}" for key, value in (tiny_overrides | changes).items())
        return main(["run", "--check", "--config=digits", f"--workdir={tmp_path}", *settings])

    return check


def test_a_long_run_is_tried_in_a_few_steps_and_leaves_nothing(
    check, tmp_path, monkeypatch, capsys
):
    saved_steps, widths, save, to_state = [], [], Checkpoints.save, analytic.to_state

    def noting_save(self, state, history):
        saved_steps.append(int(state.step))
        save(self, state, history)

    def noting_solve(statistics, gamma):
        widths.append(len(statistics.cross))
        return to_state(statistics, gamma)

    monkeypatch.setattr(Checkpoints, "save", noting_save)
    monkeypatch.setattr(analytic, "to_state", noting_solve)
    monkeypatch.setattr(rehearsal, "_MOST_TIMED_PAUSES", 1)
    assert check(**{"red.epochs": 10**7, "red.start": "random", "analytic.width": 300}) == 0
    assert len(saved_steps) == 2 and all(0 < step < 12 for step in saved_steps)
    assert widths == [300]  # More than the images that were embedded for the first phase.
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    assert "120,000,000 steps" in lines["red"] and "day" in lines["total"]
    assert "1,797 images" in lines["features"] and "GB a host" in lines["Expected"]
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == []


def test_a_mistake_in_the_last_stage_is_found_before_any_training(check, capsys):
    assert check(**{"red.batch_size": 63}) == 2
    assert "red.batch_size is 63" in capsys.readouterr().err
