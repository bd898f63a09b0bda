import functools
import itertools
import pickle

import jax
import numpy as np
import pytest
import safetensors.numpy

from real_jax import analytic
from real_jax.analytic import symmetric
from tests.analytic.reference import (
    DIM,
    GAMMA,
    NUM_CLASSES,
    assert_close,
    joint_solution,
    relu_rows,
)


def learned_state():
    return analytic.update(analytic.init(DIM, NUM_CLASSES), *relu_rows(16))


def learned_statistics():
    return analytic.accumulate(analytic.init_statistics(DIM, NUM_CLASSES), *relu_rows(64))


@pytest.mark.parametrize("tile_width", [11, 5, 1024])
@pytest.mark.parametrize(
    ("make", "fields"),
    [
        (learned_state, "memory weights gamma"),
        (learned_statistics, "gram cross counts total_weight rounding has_float32_products"),
    ],
)
def test_files_load_bit_for_bit_under_any_tiling(make, fields, tile_width, tmp_path, monkeypatch):
    form = make()
    analytic.save(tmp_path / "file", form)
    monkeypatch.setattr(symmetric, "TILE_WIDTH", tile_width)
    loaded = analytic.load(tmp_path / "file")
    for field in fields.split():
        np.testing.assert_array_equal(getattr(loaded, field), getattr(form, field), strict=True)


def with_every_addition():
    gamma, prior = np.arange(1, DIM + 1), np.ones((DIM, NUM_CLASSES))
    state = analytic.init(DIM, NUM_CLASSES, gamma, prior=prior, intercept=True)
    return analytic.update(state, *relu_rows(1), forgetting=0.9)


def by_file(state, target, path):
    analytic.save(path, state)
    return analytic.load(path)


def by_pickle(state, target, path):
    return pickle.loads(pickle.dumps(state))


def by_flax(state, target, path):
    from flax import serialization

    return serialization.from_bytes({"head": target}, serialization.to_bytes({"head": state}))[
        "head"
    ]


def by_orbax(state, target, path):
    from orbax.checkpoint import StandardCheckpointer

    with StandardCheckpointer() as checkpointer:
        checkpointer.save(path, state)
        checkpointer.wait_until_finished()
        with pytest.raises(ValueError, match=r"enable_x64\(True\): state = checkpointer.restore"):
            analytic.update(checkpointer.restore(path, target), *relu_rows(1))
        with jax.enable_x64(True):
            return checkpointer.restore(path, target)


@pytest.mark.parametrize("round_trip", [by_file, by_pickle, by_flax, by_orbax])
@pytest.mark.parametrize("make", [learned_state, with_every_addition])
def test_states_come_back_bit_for_bit_and_ready_for_jit(make, round_trip, tmp_path):
    state = make()
    target = analytic.init(DIM, NUM_CLASSES, state.gamma, intercept=state.means is not None)
    restored = jax.jit(lambda state: state)(round_trip(state, target, tmp_path / "state"))
    check = functools.partial(np.testing.assert_array_equal, strict=True)
    jax.tree.map(check, restored, state)


def test_the_layout_of_version_1():
    arrays = {
        "format_version": np.asarray(1),
        "memory_lower": np.arange(1.0, 7.0),
        "weights": np.ones((3, 2)),
        "gamma": np.asarray(0.1),
    }
    state = analytic.from_arrays(arrays)
    assert np.asarray(state.memory).tolist() == [[1, 2, 4], [2, 3, 5], [4, 5, 6]]


def test_files_of_version_1_open(pytestconfig):
    folder = pytestconfig.rootpath / "tests/analytic/fixtures"
    x, y = relu_rows(16)
    statistics = analytic.load(folder / "statistics-v1.safetensors")
    assert_close(analytic.solve(statistics, GAMMA), joint_solution(x, y), 1e-5)
    state = analytic.update(analytic.load(folder / "state-v1.safetensors"), x, y)
    assert_close(state.weights, joint_solution(x, y, np.full(16, 2)), 1e-5)


def test_files_of_version_2_open(pytestconfig):
    folder = pytestconfig.rootpath / "tests/analytic/fixtures"
    state = analytic.load(folder / "state-v2.safetensors")
    check = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6)
    jax.tree.map(check, state, with_every_addition())
    statistics = analytic.load(folder / "statistics-v2.safetensors")
    assert_close(statistics.gram, learned_statistics().gram, 1e-5)


def test_a_changed_byte_anywhere_is_refused_by_name(tmp_path):
    path = tmp_path / "kept.safetensors"
    analytic.save(path, analytic.init(2, 1))
    content = path.read_bytes()
    for place, mask in itertools.product(range(len(content)), (1, 3, 128)):
        damaged = bytearray(content)
        damaged[place] ^= mask
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=path.name):
            analytic.load(path)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    path = tmp_path / "state"
    analytic.save(path, learned_state())
    before = path.read_bytes()
    x, y = relu_rows(16)
    with pytest.raises(ValueError, match="NaN"):
        analytic.save(path, jax.jit(analytic.update)(learned_state(), x * np.nan, y))

    def fill_the_disk(arrays, partial):
        partial.write_bytes(b"half")
        raise safetensors.SafetensorError("full")

    monkeypatch.setattr(safetensors.numpy, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="full"):
        analytic.save(path, learned_state())
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_damaged_and_newer_files_are_refused(tmp_path):
    arrays = analytic.to_arrays(learned_statistics())
    for change, cause in [
        ({"format_version": np.asarray(3)}, "Upgrade"),
        ({"cross": np.float32(arrays["cross"])}, "not float64"),
        ({"gram_lower": arrays["gram_lower"][1:]}, "shape"),
        ({"counts": arrays["counts"] * np.nan}, "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            analytic.from_arrays(arrays | change)
    (tmp_path / "cut").write_bytes(safetensors.numpy.save(arrays)[:-8])
    with pytest.raises(ValueError, match="not a whole"):
        analytic.load(tmp_path / "cut")
