import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from real_jax import analytic
from real_jax.analytic import recursion
from tests.analytic.reference import (
    DIM,
    GAMMA,
    NUM_CLASSES,
    assert_close,
    joint_solution,
    relu_rows,
)


def fresh(gamma=GAMMA):
    return analytic.init(DIM, NUM_CLASSES, gamma)


@jax.jit
def scan_update(state, x, y):
    return jax.lax.scan(lambda s, batch: (analytic.update(s, *batch), None), state, (x, y))[0]


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(
    seed=st.integers(0, 1000),
    cuts=st.lists(st.integers(0, 100), max_size=8),
    scale=st.sampled_from([1e-3, 1.0, 30.0]),
)
def test_any_split_and_order_gives_the_joint_solution(seed, cuts, scale):
    x, y = relu_rows(100, seed=seed)
    x[:10], x[:, 3] = x[10:20], 0
    x *= scale
    state = fresh()
    for batch in np.split(np.random.default_rng(seed).permutation(100), sorted(cuts)):
        state = analytic.update(state, x[batch], y[batch])
    assert_close(state.weights, joint_solution(x, y))
    assert_close(state.memory, np.linalg.inv(np.float64(x).T @ x + GAMMA * np.eye(DIM)))


@pytest.mark.slow
def test_100_000_single_rows_stay_exact():
    x, y = relu_rows(100_000)
    assert_close(scan_update(fresh(), x[:, None], y[:, None]).weights, joint_solution(x, y))


def test_a_batch_longer_than_a_step(monkeypatch):
    monkeypatch.setattr(recursion, "ROWS_A_STEP", 8)
    for n in (20, 60):
        x, y = relu_rows(n)
        for update in (analytic.update, jax.jit(analytic.update)):
            assert_close(update(fresh(), x, y).weights, joint_solution(x, y))


@pytest.mark.parametrize("n", [16, 100])
def test_weighted_targets_and_padding_that_holds_anything(n):
    random = np.random.default_rng(0)
    x, y, weights = relu_rows(n)[0], random.normal(size=(n, NUM_CLASSES)), random.random(n)
    x[0], y[0], weights[0] = np.nan, np.inf, 0
    expected = joint_solution(x[1:], y[1:], weights[1:])
    assert_close(analytic.update(fresh(), x, y, weights).weights, expected, 1e-11)


@pytest.mark.parametrize("batch", [4, 100])
@pytest.mark.parametrize("scale", [1e3, 1e6])
def test_large_features_are_refused_with_a_gamma_that_works(batch, scale):
    x, y = relu_rows(100)
    x[:, :2] = x.max(axis=1, keepdims=True)
    x *= scale

    def learn(gamma):
        state = fresh(gamma)
        for start in range(0, 100, batch):
            state = analytic.update(state, x[start : start + batch], y[start : start + batch])
        return state.weights

    with pytest.raises(analytic.ConditioningError, match="Use gamma >=") as refusal:
        learn(GAMMA)
    gamma = refusal.value.gamma
    assert_close(learn(gamma), joint_solution(x, y, gamma=gamma))


@pytest.mark.parametrize("x64", [False, True])
def test_jit_with_donation_scan_and_predict(x64):
    x, y = relu_rows(32)
    with jax.enable_x64(x64):
        state = jax.jit(analytic.update, donate_argnums=0)(fresh(), x[:16], y[:16])
        state = scan_update(state, x[16:].reshape(2, 8, DIM), y[16:].reshape(2, 8))
        assert jax.enable_x64.value == x64
        for predict in (analytic.predict, jax.jit(analytic.predict)):
            scores = predict(state, x[:5])
            assert scores.dtype == (np.float64 if x64 else np.float32)
            np.testing.assert_allclose(scores, x[:5] @ joint_solution(x, y), atol=1e-6)
    assert_close(state.weights, joint_solution(x, y))


@pytest.mark.parametrize("n", [8, 30])
def test_vmap_over_rows_and_gamma(n):
    x, y = relu_rows(2 * n)
    x, y, gammas = x.reshape(2, n, DIM), y.reshape(2, n), np.array([0.5, 2])
    states = jax.vmap(lambda gamma, x, y: analytic.update(fresh(gamma), x, y))(gammas, x, y)
    for i, weights in enumerate(np.asarray(states.weights)):
        assert_close(weights, joint_solution(x[i], y[i], gamma=gammas[i]))


def test_growing_equals_having_had_the_classes_and_leaves_the_old_state():
    x, y = relu_rows(32)
    y[:16] %= 2
    old = analytic.update(analytic.init(DIM, 2), x[:16], y[:16])
    new = analytic.update(analytic.grow(old, NUM_CLASSES), x[16:], y[16:])
    assert_close(new.weights, joint_solution(x, y))
    assert_close(old.weights, joint_solution(x[:16], y[:16])[:, :2])


def test_changing_batch_sizes_share_compilations(caplog):
    x, y = map(jnp.asarray, relu_rows(64))
    batches = [(x[:n], y[:n]) for n in (9, 33, 10, 13, 40, 35)]
    state = fresh()
    for count, batch in enumerate(batches):
        with jax.log_compiles(count >= 2):
            analytic.predict(analytic.update(state, *batch), batch[0])
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("n", [8, 30])
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("x", np.nan, "x holds NaN"),
        ("x", np.inf, "x holds NaN"),
        ("x", 1e12, "too small"),
        ("y", NUM_CLASSES, "out of range"),
        ("y", -1, "out of range"),
        ("weights", -1, "not negative"),
        ("weights", np.nan, "finite"),
    ],
)
def test_bad_values_raise_eagerly_and_give_nan_when_traced(n, field, value, cause):
    x, y = relu_rows(n)
    rows = {"x": x, "y": y, "weights": np.ones(n, np.float32)}
    rows[field][2] = value
    with pytest.raises(ValueError, match=cause):
        analytic.update(fresh(), **rows)
    poisoned = jax.jit(analytic.update)(fresh(), **rows)
    assert np.isnan(np.asarray(poisoned.weights)).all()
    for use in (
        lambda: analytic.update(poisoned, *relu_rows(n)),
        lambda: analytic.predict(poisoned, x),
    ):
        with pytest.raises(ValueError, match="state holds NaN"):
            use()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x, y: analytic.update(fresh(), x[0], y), "x must have shape"),
        (lambda x, y: analytic.update(fresh(), x, y[1:]), "y must be"),
        (lambda x, y: analytic.update(fresh(), x, y + 0.5), "integer labels"),
        (lambda x, y: analytic.update(fresh(), x, y, np.ones(3)), "weights must have shape"),
        (lambda x, y: analytic.update(fresh(), x * 1j, y), "real numbers"),
        (lambda x, y: analytic.predict(fresh(), x * np.nan), "x holds NaN"),
        (lambda x, y: analytic.grow(fresh(), 1), "new total"),
        (lambda x, y: analytic.init(0, 2), "dim must be"),
        (lambda x, y: fresh(0.0), "gamma must be"),
        (lambda x, y: jax.jit(analytic.update)(jax.device_get(fresh()), x, y), "into float32"),
        (lambda x, y: jax.jvp(lambda x: analytic.update(fresh(), x, y), [x], [x]), "x64 off"),
    ],
)
def test_refusals_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(*relu_rows(8))


def test_a_flax_loss_gets_the_gradient_of_predict_with_x64_off():
    from flax import linen

    x, y = relu_rows(8)
    state, layer = analytic.update(fresh(), x, y), linen.Dense(DIM, use_bias=False)
    parameters = {"params": {"kernel": np.eye(DIM, dtype=np.float32)}}

    def loss(parameters, state):
        return (analytic.predict(state, layer.apply(parameters, x)) ** 2).sum() / 2

    weights = np.asarray(state.weights)
    for gradient in (jax.grad(loss), jax.jit(jax.grad(loss)), jax.grad(jax.jit(loss))):
        actual = gradient(parameters, state)["params"]["kernel"]
        np.testing.assert_allclose(actual, x.T @ x @ weights @ weights.T, atol=1e-4)


@pytest.mark.parametrize(("n", "forgetting"), [(8, 1.0), (32, 1.0), (8, 0.9)])
def test_jit_takes_rows_that_are_sharded_over_a_mesh(n, forgetting):
    x, y = relu_rows(n)
    sharded = jax.device_put(
        (x, y), jax.NamedSharding(jax.make_mesh((4,), ("rows",)), jax.P("rows"))
    )
    update = functools.partial(analytic.update, forgetting=forgetting)
    state = jax.jit(update)(fresh(), *sharded)
    expected = joint_solution(x, y, forgetting ** np.arange(n)[::-1], GAMMA * forgetting**n)
    assert_close(state.weights, expected)
    np.testing.assert_allclose(
        jax.jit(analytic.predict)(state, sharded[0]), x @ expected, atol=1e-6
    )


def test_gradients_with_x64_on_match_finite_differences():
    x, y = relu_rows(8)
    x, step = np.float64(x), 1e-6 * np.random.default_rng(0).normal(size=x.shape)
    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(lambda x: analytic.update(fresh(), x, y).weights.sum()))(x)
    change = (joint_solution(x + step, y) - joint_solution(x - step, y)).sum() / 2
    assert np.vdot(gradient, step) == pytest.approx(change, rel=1e-5)


def test_update_lowers_for_gpu_and_refuses_tpu():
    arguments = fresh(), *relu_rows(8)
    exported = jax.export.export(jax.jit(analytic.update), platforms=["cuda"])(*arguments)
    assert "f64" in exported.mlir_module()
    with pytest.raises(ValueError, match="TPU program"):
        jax.export.export(jax.jit(analytic.update), platforms=["tpu"])(*arguments)


@pytest.mark.slow
def test_importing_the_kernel_loads_no_training_library():
    code = "import sys, real_jax.analytic; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"flax", "orbax", "tensorflow_datasets", "torch"} & set(loaded)
