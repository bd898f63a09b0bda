import dataclasses
import functools

import chex
import jax
import numpy as np
import pytest

from real_jax.data.augment.crops import sample_boxes
from real_jax.data.loading.batches import Batch
from real_jax.experiment.config.recipes import recipe_of
from real_jax.support import devices
from real_jax.training.optimiser import Schedule, learning_rate, sgd
from real_jax.training.step import backbone_variables, build_step, init_state


def batch_for(recipe, count, images=None):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(16, 8, 8, 3), dtype=np.uint8) if images is None else images
    batch = Batch(images, np.arange(16) % 5, sample_boxes(rng, np.full((16, 2), 8), recipe.crops))
    return jax.tree.map(lambda array: array.reshape(count, -1, *array.shape[1:]), batch)


def fresh_state(recipe, seed=0, **upstream):
    return jax.device_get(jax.jit(functools.partial(init_state, recipe.task))(seed, **upstream))


@pytest.mark.parametrize("stage", ["supervised", "simsiam", "red"])
def test_steps_on_one_and_on_four_devices_agree(tiny, stage):
    recipe = recipe_of(tiny({"simsiam.blur": "0.5", "data.flip": "true"}), stage, 5, 640)
    teacher = backbone_variables(fresh_state(recipe, 1)) if stage == "red" else None
    start, step = fresh_state(recipe, teacher=teacher), build_step(recipe.task)

    def two_steps(count):
        state = start
        for _ in range(2):  # In the first, each block's zero scale hides its convolutions.
            state, metrics = step(state, batch_for(recipe, count), np.zeros(count, np.int32))
        return jax.device_get((state, metrics["loss"]))

    one, four = two_steps(1), two_steps(4)
    chex.assert_trees_all_close(one, four, atol=1e-5)
    moved = jax.tree.map(lambda a, b: np.any(a != b), start.params, one[0].params)
    assert all(jax.tree.leaves(moved["backbone"]))
    chex.assert_trees_all_equal(one[0].teacher, teacher)


def test_views_differ_between_images_views_devices_and_steps(tiny):
    recipe = recipe_of(tiny(), "simsiam", 5, 640)

    def spy(network, views, labels):
        return network(views[0])[1].mean(), {"views": jax.lax.all_gather(views, devices.AXIS)}

    step = build_step(dataclasses.replace(recipe.task, loss=spy))
    image = np.random.default_rng(1).integers(256, size=(8, 8, 3), dtype=np.uint8)
    batch = batch_for(recipe, 4, np.tile(image, (16, 1, 1, 1)))
    batch = batch._replace(boxes=np.broadcast_to(batch.boxes[0, 0, 0], batch.boxes.shape))
    state, views = fresh_state(recipe), []
    for _ in range(2):
        state, metrics = step(state, batch, np.zeros(4, np.int32))
        views.append(metrics["views"])
    # With equal boxes, only the fifth of the views that get no jitter may repeat.
    assert len(np.unique(np.reshape(views, (64, -1)).round(4), axis=0)) > 40


def test_the_student_starts_from_the_given_backbone(tiny):
    recipe = recipe_of(tiny(), "red", 5, 640)
    given = backbone_variables(fresh_state(recipe, 7))
    started = backbone_variables(fresh_state(recipe, backbone=given))
    jax.tree.map(np.testing.assert_array_equal, started, given)


def test_schedules():
    paper = Schedule(160, 128, 0.1, 128, 5e-4, milestones=(0.5, 0.75))
    rates = [learning_rate(paper, 160)(step) for step in (0, 79, 80, 119, 120)]
    np.testing.assert_allclose(rates, [0.1, 0.1, 0.01, 0.01, 0.001], rtol=1e-5)
    pod = learning_rate(dataclasses.replace(paper, batch_size=1024), 160)
    np.testing.assert_allclose([pod(s) for s in (0, 4, 8, 80)], [0, 0.4, 0.8, 0.08], atol=1e-6)


def test_the_predictor_keeps_its_rate_while_the_rest_decays():
    optimiser = sgd(Schedule(1, 8, 0.1, 8, 0.0, constant_predictor_rate=True), num_steps=1)
    params = {"backbone": np.zeros(1), "predictor0": np.zeros(1)}
    _, state = optimiser.update(params, optimiser.init(params), params)
    updates, _ = optimiser.update(dict.fromkeys(params, np.ones(1)), state, params)
    np.testing.assert_allclose(
        [updates["backbone"], updates["predictor0"]], [[0], [-0.1]], atol=1e-7
    )
