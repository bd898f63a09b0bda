import functools
import pickle
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import portpicker
import pytest

from real_jax import analytic
from real_jax.analytic import float64
from real_jax.analytic import statistics as statistics_module
from real_jax.analytic.products import row_products
from tests.analytic.reference import (
    DIM,
    GAMMA,
    NUM_CLASSES,
    assert_close,
    joint_solution,
    relu_rows,
)


def gather(x, y, weights=None, products="float64"):
    empty = analytic.init_statistics(x.shape[1], NUM_CLASSES)
    return analytic.accumulate(empty, x, y, weights, products=products)


@pytest.mark.parametrize(("products", "tolerance"), [("float64", 1e-10), ("float32", 1e-3)])
def test_sums_and_their_solution_for_any_gamma(products, tolerance):
    x, y = relu_rows(2500)
    weights = np.random.default_rng(0).random(2500)
    first = gather(x[:300], y[:300], weights[:300], products)
    total = analytic.accumulate(first, x[300:], y[300:], weights[300:], products=products)
    assert_close(total.gram, (weights * x.T) @ x, tolerance / 1000)
    assert_close(first.gram, (weights * x.T)[:, :300] @ x[:300], tolerance / 1000)
    assert_close(total.counts, np.bincount(y, weights), tolerance / 1000)
    square_norm = np.average((x**2).sum(axis=1), weights=weights)
    assert analytic.mean_square_norm(total) == pytest.approx(square_norm)
    for gamma in (0.1, 100.0):
        expected = joint_solution(x, y, weights, gamma)
        assert_close(analytic.solve(total, gamma), expected, tolerance)
        assert_close(analytic.to_state(total, gamma).weights, expected, tolerance)


def test_states_and_statistics_take_turns_across_four_tiles():
    x, y = relu_rows(140, dim=41)
    state = analytic.to_state(gather(x[:64], y[:64]), GAMMA)
    state = analytic.fold(state, gather(x[64:128], y[64:128]))
    assert_close(analytic.update(state, x[128:], y[128:]).weights, joint_solution(x, y))


def test_merge_subtract_and_grow():
    x, y = relu_rows(128)
    a, b = gather(x[:64], y[:64]), gather(x[64:], y[64:])
    assert_close(analytic.solve(analytic.merge(a, b), GAMMA), joint_solution(x, y))
    rest = analytic.grow(analytic.subtract(gather(x, y), b), NUM_CLASSES + 1)
    assert_close(analytic.solve(rest, GAMMA)[:, :-1], joint_solution(x[:64], y[:64]))
    assert rest.counts.tolist() == [*np.bincount(y[:64]), 0]
    with pytest.raises(ValueError, match="rows that the others do not"):
        analytic.subtract(a, gather(x, y))
    with pytest.raises(ValueError, match="grow"):
        analytic.merge(a, rest)


@pytest.mark.parametrize("solver", [analytic.solve, lambda *args: analytic.to_state(*args).weights])
@pytest.mark.parametrize(("products", "tolerance"), [("float64", 1e-7), ("float32", 1e-2)])
def test_too_much_rounding_is_refused_with_a_gamma_that_works(solver, products, tolerance):
    x, y = relu_rows(16)
    statistics = gather(1e4 * x, y, products=products)
    with pytest.raises(analytic.ConditioningError) as refusal:
        solver(statistics, GAMMA)
    gamma = refusal.value.gamma
    assert_close(solver(statistics, gamma), joint_solution(1e4 * x, y, gamma=gamma), tolerance)


def test_the_rounding_of_removed_rows_is_remembered():
    x, y = relu_rows(128)
    x[64:] *= 1e7
    rest = analytic.subtract(gather(x, y), gather(x[64:], y[64:]))
    with pytest.raises(analytic.ConditioningError):
        analytic.solve(rest, GAMMA)


def test_bad_rows_are_refused():
    x, y = relu_rows(16)
    for call, cause in [
        (lambda: gather(x * np.nan, y), "x holds NaN"),
        (lambda: gather(x, y + NUM_CLASSES), "out of range"),
        (lambda: gather(x, y, -np.ones(16)), "not negative"),
        (lambda: gather(np.float64(x) * 1e200, y, products="float32"), "overflow"),
        (lambda: gather(x, y, products="bfloat16"), "products must be"),
        (lambda: jax.jit(gather)(x, y), "cannot be traced"),
        (lambda: analytic.solve(gather(x, y), -1), "gamma must be"),
        (lambda: analytic.mean_square_norm(gather(x[:0], y[:0])), "no rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize(
    ("scale", "dtype", "weight", "target"),
    [
        (3e9, np.int64, 1, 1),
        (1e-25, np.float32, 1, 1),
        (1e-60, np.float64, 1, 1),
        (1e30, np.float32, 1, 1),
        (1, np.float32, 2**40, 1),
        (1, np.float32, 1e-60, 1),
        (1e-10, np.float32, 1, 1e-35),
    ],
)
def test_float32_products_neither_wrap_nor_underflow(scale, dtype, weight, target):
    x, y = relu_rows(64)
    x, y = (scale * np.float64(x)).astype(dtype), target * np.eye(NUM_CLASSES)[y]
    statistics = gather(x, y, np.full(64, weight), products="float32")
    assert_close(statistics.gram, weight * np.float64(x).T @ x, 1e-6)
    assert_close(statistics.cross, weight * np.float64(x).T @ y, 1e-6)


@pytest.mark.parametrize("label", [np.int64(2**32 + 1), np.uint64(2**63 + 1), np.uint32(2**31)])
def test_labels_do_not_wrap(label):
    with pytest.raises(ValueError, match="out of range"):
        gather(relu_rows(16)[0], np.full(16, label), products="float32")


def test_narrow_labels_among_many_classes():
    empty = analytic.init_statistics(1, 300)
    assert analytic.accumulate(empty, [[1.0]], np.uint8([200])).counts[200] == 1


def test_one_output_takes_float_targets_and_refuses_integers():
    x, rewards = np.ones((4, 1)), np.zeros(4, int)
    for learn, empty in [
        (analytic.accumulate, analytic.init_statistics(1, 1)),
        (analytic.update, analytic.init(1, 1)),
    ]:
        with pytest.raises(ValueError, match="targets or labels"):
            learn(empty, x, rewards)
    state = analytic.update(analytic.init(1, 1, gamma=1.0), x, rewards + 2.5)
    assert_close(state.weights, [[2.0]])


def test_sums_stay_on_the_device_of_the_rows_and_leave_the_earlier_statistics(monkeypatch):
    monkeypatch.setattr(statistics_module, "ROWS_A_PRODUCT", 16)
    x, y = relu_rows(128)
    mesh = jax.sharding.Mesh(jax.devices()[2:], "rows")
    halves = (
        jax.device_put(half, jax.NamedSharding(mesh, jax.P("rows"))) for half in (x[:64], x[64:])
    )
    first = gather(next(halves), y[:64], products="float32")
    both = analytic.accumulate(first, next(halves), y[64:])
    for array in jax.tree.leaves(both.large_sums()):
        assert (array.device, array.dtype) == (jax.devices()[2], np.float64)
    assert_close(first.gram, np.float64(x[:64]).T @ x[:64], 1e-6)
    assert_close(both.gram, np.float64(x).T @ x, 1e-6)
    np.testing.assert_array_equal(both.gram, both.gram.T)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(both)).gram, both.gram, strict=True)


@pytest.mark.parametrize("axis_type", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_sharded_rows_with_padding(axis_type, monkeypatch):
    monkeypatch.setattr(statistics_module, "ROWS_A_PRODUCT", 16)
    x, y = relu_rows(100)
    weights = np.float32(np.arange(100) < 70)
    x[70:], y[70:] = np.nan, -1
    by_rows = jax.NamedSharding(jax.make_mesh((4,), ("rows",), (axis_type,)), jax.P("rows"))
    sharded = gather(*jax.device_put((x, y, weights), by_rows), products="float32")
    expected = gather(x[:70], y[:70])
    assert_close(sharded.gram, expected.gram, 1e-6)
    assert_close(sharded.cross, expected.cross, 1e-6)
    assert sharded.total_weight == 70
    with pytest.raises(ValueError, match="x holds NaN"):
        gather(jax.device_put(x, by_rows), y, products="float32")


PROCESS = """
import sys
import jax
address, index, path = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    address, 2, index, cluster_detection_method="deactivate", coordinator_bind_address=address
)
from real_jax import analytic
from tests.analytic.reference import DIM, NUM_CLASSES, relu_rows
by_rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.P("rows"))
x, y = (jax.make_array_from_callback(a.shape, by_rows, a.__getitem__) for a in relu_rows(64))
analytic.save(path, analytic.accumulate(analytic.init_statistics(DIM, NUM_CLASSES), x, y))
"""


@pytest.mark.slow
def test_two_processes_end_with_the_same_statistics(tmp_path, pytestconfig):
    address = f"127.0.0.1:{portpicker.pick_unused_port()}"
    paths = [tmp_path / name for name in "ab"]
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", PROCESS, address, str(i), path], cwd=pytestconfig.rootpath
        )
        for i, path in enumerate(paths)
    ]
    try:
        assert [process.wait(timeout=120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert_close(analytic.load(paths[0]).gram, gather(*relu_rows(64)).gram, 1e-6)


def test_the_tpu_lowering_is_float32_at_highest_precision():
    products = jax.jit(functools.partial(row_products, num_classes=NUM_CLASSES))
    rows = np.ones((8, DIM), np.float32), np.ones(8, np.int32), np.ones(8, np.float32)
    module = jax.export.export(products, platforms=["tpu"])(*rows).mlir_module()
    dots = [line for line in module.splitlines() if "stablehlo.dot_general" in line]
    assert dots
    assert all("[HIGHEST, HIGHEST]" in line for line in dots)
    assert "f64>" not in module


def test_a_gpu_sums_in_float64_in_place_and_a_tpu_leaves_that_to_the_host():
    with jax.enable_x64(True):
        arguments = np.zeros((4, 4)), np.zeros((4, 4), np.float32), *np.zeros((2, 2, 4)), True
        traced = statistics_module._add_in_place.trace(*arguments)
        module = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "tensor<4x4xf64> {tf.aliasing_output = 0" in module
    gpu, tpu = (mock.Mock(platform=platform) for platform in ("gpu", "tpu"))
    assert float64.device_near(mock.Mock(devices=lambda: {gpu})) is gpu
    assert float64.device_near(mock.Mock(devices=lambda: {tpu})).platform == "cpu"
