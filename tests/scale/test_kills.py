import pytest

from benchmarks.kills import trials

pytestmark = pytest.mark.slow


def test_three_kills_end_with_the_result_of_an_undisturbed_run(tmp_path):
    done = list(trials(tmp_path, kills=3, seed=0, aim_first=True))
    assert [(trial.was_killed, trial.is_identical) for trial in done] == [(True, True)] * 3, done
    assert done[0].was_writing_checkpoint, done
