import numpy as np
import pytest

from real_jax.incremental import readout

ENERGIES = np.array([8.0, 2.0, 3.0])


@pytest.mark.parametrize(("rows", "width"), [(25_000, 8192), (64_000, 8192), (640_000, 16384)])
def test_the_paper_s_runs_keep_its_gamma(rows, width):
    assert readout.choose_gamma(0.1, readout.fading_share(rows, width), 1e6) == 0.1


def test_automatic_calibration_runs_continuously_from_none_to_full():
    counts = np.array([[1000, 1000, 1000 + more] for more in range(400)])
    factors = readout.class_factors(np.tile(ENERGIES, (400, 1)), counts, None)
    assert (factors[0] == 1).all()
    assert np.abs(np.diff(np.log(factors), axis=0)).max() < 0.05
    np.testing.assert_allclose(factors[250], readout.class_factors(ENERGIES, counts[250]))


def test_a_class_without_rows_scores_zero_and_leaves_the_others_alone():
    for calibrate in (True, False, None):
        factors = readout.class_factors(np.append(ENERGIES, 0), np.array([9, 10, 10, 0]), calibrate)
        others = readout.class_factors(ENERGIES, np.array([9, 10, 10]), calibrate)
        np.testing.assert_allclose(factors, [*others, 0])
