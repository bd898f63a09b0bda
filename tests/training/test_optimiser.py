import dataclasses

import numpy as np
import optax

from real_jax.training.optimiser import Schedule, build, learning_rate, muon, sgd


def test_schedules():
    paper = Schedule(160, 128, 0.1, 128, 5e-4, milestones=(0.5, 0.75))
    rates = [learning_rate(paper, 160)(step) for step in (0, 79, 80, 119, 120)]
    np.testing.assert_allclose(rates, [0.1, 0.1, 0.01, 0.01, 0.001], rtol=1e-5)
    pod = learning_rate(dataclasses.replace(paper, batch_size=1024), 160)
    np.testing.assert_allclose([pod(s) for s in (0, 4, 8, 80)], [0, 0.4, 0.8, 0.08], atol=1e-6)


def test_the_predictor_keeps_its_rate_while_the_rest_decays():
    optimiser = build(sgd, Schedule(1, 8, 0.1, 8, 0.0, constant_predictor_rate=True), num_steps=1)
    params = {"backbone": np.zeros(1), "predictor0": np.zeros(1)}
    _, state = optimiser.update(params, optimiser.init(params), params)
    updates, _ = optimiser.update(dict.fromkeys(params, np.ones(1)), state, params)
    np.testing.assert_allclose(
        [updates["backbone"], updates["predictor0"]], [[0], [-0.1]], atol=1e-7
    )


def first_update(method, params, gradients, weight_decay):
    optimiser = build(method, Schedule(1, 8, 0.1, 8, weight_decay), num_steps=9)
    return optimiser.update(gradients, optimiser.init(params), params)[0]


def test_an_optimiser_with_its_own_weight_decay_gets_no_second_one():
    update = first_update(optax.adamw, {"w": np.ones(1)}, {"w": np.zeros(1)}, weight_decay=0.5)
    np.testing.assert_allclose(update["w"], [-0.05], rtol=1e-5)


def test_muon_evens_out_a_kernel_s_directions_and_leaves_the_rest_to_sgd():
    kernel = np.zeros((3, 3, 4, 2), np.float32)
    kernel[0, 0, 0, 0], kernel[0, 0, 1, 1] = 100, 5
    gradients = {"kernel": kernel, "bias": np.array([100.0, 5.0])}
    zeros = {name: np.zeros_like(value) for name, value in gradients.items()}
    update = first_update(muon, zeros, gradients, weight_decay=0.0)
    assert all(-0.13 < update["kernel"][0, 0, n, n] < -0.06 for n in (0, 1))
    np.testing.assert_allclose(update["bias"][0] / update["bias"][1], 20, rtol=1e-5)
