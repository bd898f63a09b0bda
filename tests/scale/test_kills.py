from benchmarks.kills import trials


def test_three_kills_end_with_the_result_of_an_undisturbed_run(tmp_path):
    done = list(trials(tmp_path, kills=3, seed=0))
    assert [(trial.was_killed, trial.is_identical) for trial in done] == [(True, True)] * 3, done
    assert any(trial.was_writing_checkpoint for trial in done), done
