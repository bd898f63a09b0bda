"""Forgetting, removal, variances, priors and intercepts, against the normal equations."""

import itertools

import jax
import numpy as np
import pytest

from real_jax import analytic
from tests.analytic.reference import assert_close

DIM, OUTPUTS, N = 13, 2, 48


def problem(seed, intercept, dim=DIM):
    """Weighted rows with padding, and options for `init` with every addition."""
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(N, dim)) + 2, random.normal(size=(N, OUTPUTS)) + 5
    weights = random.uniform(0.2, 2, N) * (random.random(N) > 0.1)
    prior = random.normal(size=(dim, OUTPUTS))
    return (
        x,
        y,
        weights,
        {"gamma": random.uniform(0.1, 9, dim), "prior": prior, "intercept": intercept},
    )


def discounted(weights, forgetting):
    """The rows' weights after the last row, and what is left of the penalty."""
    factors = np.where(weights != 0, forgetting, 1)
    return weights * [factors[i + 1 :].prod() for i in range(len(weights))], factors.prod()


def direct(x, y, weights, penalty_left, gamma, prior, intercept):
    """Functions for scores and variances, with the intercept as a column that has no penalty."""
    penalty = penalty_left * gamma
    if intercept:
        penalty, prior = np.append(penalty, 0), np.pad(prior, ((0, 1), (0, 0)))

    def design(x):
        return np.pad(x, ((0, 0), (0, int(intercept))), constant_values=1)

    inverse = np.linalg.inv(weights * design(x).T @ design(x) + np.diag(penalty))
    solution = inverse @ (weights * design(x).T @ y + penalty[:, None] * prior)
    return (lambda x: design(x) @ solution), (lambda x: (design(x) @ inverse * design(x)).sum(1))


def assert_solves(state, *arguments, **options):
    scores, variances = direct(*arguments, **options)
    probes = np.random.default_rng(0).normal(size=(16, state.dim))
    with jax.enable_x64(True):
        assert_close(analytic.predict(state, probes), scores(probes), 1e-9)
        assert_close(analytic.variance(state, probes), variances(probes), 1e-9)
    assert_close(probes @ np.asarray(state.weights) + np.asarray(state.intercept), scores(probes))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("forgetting", [1.0, 0.98, 0.86, "by row"])
def test_any_split_then_removal_gives_the_weighted_solution(forgetting, intercept):
    for seed in range(4):
        x, y, weights, options = problem(seed, intercept)
        random = np.random.default_rng(seed)
        factors = random.uniform(0.8, 1, N) if forgetting == "by row" else np.full(N, forgetting)
        state = analytic.init(DIM, OUTPUTS, **options)
        for rows in np.split(np.arange(N), np.cumsum(random.permutation([1, 8, 7, 32]))):
            factor = factors[rows] if forgetting == "by row" else forgetting
            state = analytic.update(state, x[rows], y[rows], weights[rows], forgetting=factor)
        weights, penalty_left = discounted(weights, factors)
        assert_solves(state, x, y, weights, penalty_left, **options)

        left_out = [
            direct(x, y, weights * (np.arange(N) != i), penalty_left, **options)[0](x[[i]])[0]
            for i in range(N)
        ]
        with jax.enable_x64(True):
            scores = analytic.leave_one_out(state, x, y, weights)
        assert_close(scores, np.where(weights[:, None] != 0, left_out, 0))

        gone = random.permutation(N)[:20]
        state = analytic.downdate(state, x[gone], y[gone], weights[gone])
        weights[gone] = 0
        assert_solves(state, x, y, weights, penalty_left, **options)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_live_loop_of_single_rows_gives_the_weighted_solution(intercept):
    x, y, weights, options = problem(0, intercept, dim=8)
    labels = y.argmax(axis=1)
    for targets, given, forgetting in [(y, y, 0.9), (np.eye(OUTPUTS)[labels], labels, 1.0)]:
        state = analytic.init(8, OUTPUTS, **options)
        for row in zip(x[:, None], given[:, None], weights[:, None], strict=True):
            state = analytic.update(state, *row, forgetting=forgetting)
        assert_solves(state, x, targets, *discounted(weights, forgetting), **options)
        np.testing.assert_array_equal(state.memory, np.asarray(state.memory).T)


@pytest.mark.parametrize(
    ("x", "y", "weight", "cause"),
    [
        (np.nan, [1.0, 0], 1, "x holds NaN"),
        (1e9, [1.0, 0], 1, "too small"),
        (1, [np.inf, 0], 1, "y holds NaN"),
        (1, [1.0, 0], -1, "not negative"),
        (1, 2, 1, "out of range"),
    ],
)
def test_a_live_loop_refuses_bad_rows(x, y, weight, cause):
    with pytest.raises(ValueError, match=cause):
        analytic.update(analytic.init(8, OUTPUTS), np.full((1, 8), float(x)), [y], [weight])


def test_a_first_row_of_nan_cannot_hide_in_the_means():
    with pytest.raises(ValueError, match="x holds NaN"):
        analytic.update(analytic.init(8, 1, intercept=True), np.full((1, 8), np.nan), [1.0])


def test_every_addition_under_jit_vmap_and_scan():
    x, y, weights, options = problem(0, intercept=True)
    x, y, weights = (np.float64(np.float32(array)) for array in (x, y, weights))
    factors = np.array([0.875, 0.96875])

    def learn(factor, gamma, prior, *rows):
        def step(state, row):
            return analytic.update(state, *row, forgetting=factor), None

        state = analytic.init(DIM, OUTPUTS, gamma, prior=prior, intercept=True)
        state = analytic.update(state, *(array[:24] for array in rows), forgetting=factor)
        state = jax.lax.scan(step, state, [array[24:, None] for array in rows])[0]
        last = [array[-1:] for array in rows]
        rest = analytic.downdate(state, *last)
        return rest, analytic.leave_one_out(state, *last), analytic.variance(rest, last[0])

    options |= {name: np.float64(np.float32(options[name])) for name in ("gamma", "prior")}
    results = jax.jit(jax.vmap(learn, (0, *[None] * 5)))(
        factors, options["gamma"], options["prior"], x, y, weights
    )
    for i, factor in enumerate(factors):
        state, left_out, variance = jax.tree.map(lambda a, i=i: a[i], jax.device_get(results))
        remaining, penalty_left = discounted(weights, factor)
        remaining[-1] = 0
        assert_solves(state, x, y, remaining, penalty_left, **options)
        scores, variances = direct(x, y, remaining, penalty_left, **options)
        np.testing.assert_allclose(left_out, scores(x[-1:]), rtol=1e-6)
        np.testing.assert_allclose(variance, variances(x[-1:]), rtol=1e-6)


@pytest.mark.parametrize(("products", "tolerance"), [("float64", 1e-10), ("float32", 1e-3)])
def test_discounted_statistics_give_the_weighted_solution(products, tolerance):
    x, y, weights, options = problem(1, intercept=False)
    statistics = analytic.init_statistics(DIM, OUTPUTS)
    for rows in (slice(20), slice(20, N)):
        statistics = analytic.accumulate(
            statistics, x[rows], y[rows], weights[rows], products=products, forgetting=0.9
        )
    statistics = analytic.discount(statistics, 0.5)
    weights = 0.5 * discounted(weights, 0.9)[0]
    assert statistics.total_weight == pytest.approx(weights.sum())
    gamma = options["gamma"]
    folded = analytic.fold(analytic.init(DIM, OUTPUTS, **options), statistics)
    assert_close(folded.weights, direct(x, y, weights, 1, **options)[0](np.eye(DIM)), tolerance)
    expected = direct(x, y, weights, 1, gamma, 0 * options["prior"], False)[0](np.eye(DIM))
    assert_close(analytic.solve(statistics, gamma), expected, tolerance)
    assert_close(analytic.to_state(statistics, gamma).weights, expected, tolerance)


@jax.jit
def run_filter(state, x, y):
    """The state after each row in turn with a factor of 0.98, its errors, and the largest R."""

    def step(state, row):
        error = row[1] - analytic.predict(state, row[0])[:, 0]
        state = analytic.update(state, *row, forgetting=0.98)
        with jax.enable_x64(True):
            return state, (error[0], state.memory.max())

    return jax.lax.scan(step, state, (x[:, None], y[:, None]))


def test_after_a_sign_flip_the_errors_are_those_of_the_textbook_filter():
    random = np.random.default_rng(0)
    x, system = random.normal(size=(2000, 8)).astype(np.float32), random.normal(size=8)
    y = np.float32(x @ system * np.repeat([1, -1], 1000) + 0.1 * random.normal(size=2000))
    memory, weights, expected = np.eye(8) / 0.1, np.zeros(8), []
    for row, target in zip(np.float64(x), y, strict=True):
        expected.append(target - row @ weights)
        gain = memory @ row
        memory = (memory - np.outer(gain, gain) / (0.98 + row @ gain)) / 0.98
        weights = weights + memory @ row * expected[-1]
    state, (errors, _) = run_filter(analytic.init(8, 1), x, y)
    np.testing.assert_allclose(errors, expected, atol=1e-5)
    assert_close(state.weights, weights[:, None], 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 300])
def test_a_million_rows_with_idle_stretches_stay_bounded_and_keep_tracking(scale):
    random = np.random.default_rng(0)
    x = scale * random.standard_normal((10, 100_000, 8), np.float32)
    x[1], x[3, :, 4:], x[5], x[7] = 0, 0, scale, x[7, :, :1]  # Silent, half idle, constant, equal.
    systems = random.normal(size=(10, 8))
    y = np.float32(np.einsum("snd,sd->sn", x, systems))
    state = analytic.init(8, 1)
    for stretch in range(10):
        before = np.asarray(state.weights)
        state, (errors, largest) = run_filter(state, x[stretch], y[stretch])
        assert np.asarray(largest).max() <= 5000 / 0.1
        assert np.abs(errors[2000:]).max() < 1e-4 * scale
        if stretch == 1:
            np.testing.assert_array_equal(state.weights, before)
    assert_close(state.weights, systems[-1][:, None], 1e-6)


@pytest.mark.parametrize(("dim", "size"), [(8, 1), (DIM, 1), (DIM, 8), (DIM, 32)])
def test_the_penalty_is_renewed_at_the_same_rows_under_any_split(dim, size):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(320, dim)), random.normal(size=(320, OUTPUTS))
    x[40:, 5], x[:, 0] = 0, x[:, 1]
    gram, cross, renewals = 0.1 * np.eye(dim), np.zeros((dim, OUTPUTS)), 0
    for row, target in zip(x, y, strict=True):
        gram, cross = 0.9 * gram + np.outer(row, row), 0.9 * cross + np.outer(row, target)
        if np.linalg.inv(gram).diagonal().max() > 5000 / 0.1:
            cross += 0.1 * np.linalg.solve(gram, cross)
            gram, renewals = gram + 0.1 * np.eye(dim), renewals + 1
    assert renewals >= 3
    state = analytic.init(dim, OUTPUTS)
    for start in range(0, 320, size):
        rows = slice(start, start + size)
        state = analytic.update(state, x[rows], y[rows], forgetting=0.9)
    assert_close(state.weights, np.linalg.solve(gram, cross))
    assert_close(state.memory, np.linalg.inv(gram))


@pytest.mark.slow
def test_a_window_that_slides_over_100_000_rows_stays_exact():
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((100_032, 1, size), np.float32) + 3 for size in (DIM, OUTPUTS))
    options = problem(0, intercept=True)[3]

    def slide(state, rows):
        return analytic.downdate(analytic.update(state, *rows[:2]), *rows[2:]), None

    state = analytic.update(analytic.init(DIM, OUTPUTS, **options), x[:32, 0], y[:32, 0])
    state = jax.lax.scan(slide, state, (x[32:], y[32:], x[:-32], y[:-32]))[0]
    assert_solves(state, np.float64(x[-32:, 0]), y[-32:, 0], np.ones(32), 1, **options)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_state_can_be_emptied_and_used_again(intercept):
    x, y, weights, options = problem(2, intercept)
    first = x[:8], y[:8], weights[:8]
    state = analytic.update(analytic.init(DIM, OUTPUTS, **options), *first)
    state = analytic.downdate(state, *first)
    assert_close(state.weights, options["prior"])
    with pytest.raises(ValueError, match="does not hold"):
        analytic.downdate(state, *first)
    state = analytic.update(state, x[8:16], y[8:16], weights[8:16])
    assert_solves(state, x[8:16], y[8:16], weights[8:16], 1, **options)


def test_rows_that_were_not_there_are_refused():
    x, y, *_ = problem(0, intercept=False)
    state = analytic.update(analytic.init(DIM, OUTPUTS, 10.0), x[:8], y[:8])
    # The smaller rows leave R positive definite, but take some of the penalty with them.
    for (row, target), scale in itertools.product(zip(x[8:12], y[8:12], strict=True), (0.4, 9)):
        with pytest.raises(ValueError, match="does not hold"):
            analytic.downdate(state, scale * row[None], target[None])
    assert np.isnan(jax.jit(analytic.downdate)(state, x[9:10], y[9:10]).weights[0, 0])
    with pytest.raises(ValueError, match="does not hold"):
        analytic.leave_one_out(state, 9 * x, y)


@pytest.mark.parametrize(("scale", "is_refused"), [(10, False), (100, True), (1000, True)])
def test_removing_an_outlier_is_exact_or_refused_with_a_gamma_that_works(scale, is_refused):
    x, y, *_ = problem(0, intercept=False)
    x[0] *= scale

    def without_outlier(gamma):
        state = analytic.update(analytic.init(DIM, OUTPUTS, gamma), x[:1], y[:1])
        return analytic.downdate(analytic.update(state, x[1:9], y[1:9]), x[:1], y[:1])

    gamma = 1.0
    if is_refused:
        with pytest.raises(analytic.ConditioningError) as refusal:
            without_outlier(gamma)
        gamma = refusal.value.gamma
    state = without_outlier(gamma)
    expected = np.linalg.solve(x[1:9].T @ x[1:9] + gamma * np.eye(DIM), x[1:9].T @ y[1:9])
    assert_close(state.weights, expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s, x, y: analytic.update(s, x, y, forgetting=0.0), "forgetting must lie"),
        (lambda s, x, y: analytic.update(s, x, y, forgetting=np.full(8, 2.0)), "must lie"),
        (lambda s, x, y: analytic.update(s, x, y, forgetting=np.ones(3)), "have shape"),
        (lambda s, x, y: analytic.update(s, x * np.nan, y, forgetting=0.9), "x holds NaN"),
        (lambda s, x, y: analytic.update(s, x * 1e6, y, forgetting=0.9), "too small"),
        (lambda s, x, y: analytic.downdate(s, x, y * np.inf), "y holds NaN"),
        (lambda s, x, y: analytic.variance(s, x * np.nan), "x holds NaN"),
        (lambda s, x, y: analytic.init(2, 1, [1.0, 0.0]), "gamma must be positive"),
        (lambda s, x, y: analytic.init(2, 1, np.ones(3)), "have shape"),
        (lambda s, x, y: analytic.init(2, 2, prior=np.ones(2)), "prior must have shape"),
        (lambda s, x, y: analytic.init(1, 1, prior=[np.nan]), "prior holds NaN"),
        (lambda s, x, y: analytic.discount(analytic.init_statistics(1, 1), 2), "must be a number"),
        (
            lambda s, x, y: analytic.fold(
                analytic.init(1, 1, intercept=True), analytic.init_statistics(1, 1)
            ),
            "no means",
        ),
    ],
)
def test_refusals_name_their_cause(call, cause):
    x, y, *_ = problem(0, intercept=False)
    with pytest.raises(ValueError, match=cause):
        call(analytic.init(DIM, OUTPUTS), x[:8], y[:8])
