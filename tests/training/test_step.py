import dataclasses
import functools

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from real_jax.data.augment.crops import sample_boxes
from real_jax.data.loading.batches import Batch
from real_jax.data.loading.resident import resident_batches
from real_jax.experiment.config.backbone import untrained_backbone
from real_jax.experiment.config.stages import real_stages
from real_jax.models.backbone import build
from real_jax.support import devices
from real_jax.training import loop
from real_jax.training.step import backbone_variables, build_step, init_state

IMAGES = np.random.default_rng(0).integers(256, size=(16, 8, 8, 3), dtype=np.uint8)
LABELS = np.arange(16, dtype=np.int32) % 5


@pytest.fixture
def stage_and_task(tiny):
    def make(name, changes=None, module=None, **fields):
        config = tiny(changes)
        (stage,) = (stage for stage in real_stages(config) if stage.name == name)
        stage, backbone = dataclasses.replace(stage, **fields), untrained_backbone(config)
        return stage, stage.task(
            module or build(backbone.architecture), backbone.preprocessing, 5, 10
        )

    return make


def batch_for(stage, count, images=IMAGES):
    boxes = sample_boxes(np.random.default_rng(0), np.full((16, 2), 8), stage.crops)
    return jax.tree.map(lambda a: a.reshape(count, -1, *a.shape[1:]), Batch(images, LABELS, boxes))


def fresh_state(task, seed=0):
    return jax.device_get(jax.jit(functools.partial(init_state, task))(seed))


def two_steps(step, state, batch):
    logged = []
    for _ in range(2):
        state, metrics = step(state, batch, np.zeros(len(batch.labels), np.int32))
        logged.append(metrics)
    return jax.device_get((state, logged))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("simsiam", {"simsiam.blur": "0.5", "data.flip": "true"}),
        ("simsiam", {"simsiam.loss": "contrastive", "simsiam.views": 3, "simsiam.view_size": 4}),
        ("red", {}),
    ],
)
def test_steps_on_one_and_on_four_devices_agree(stage_and_task, name, changes):
    stage, task = stage_and_task(name, changes)
    teacher = backbone_variables(fresh_state(task, 1)) if stage.teacher else None
    start, step = fresh_state(task)._replace(constants=teacher), build_step(task)
    (one, logged), (four, logged_by_four) = (
        two_steps(step, start, batch_for(stage, n)) for n in (1, 4)
    )
    chex.assert_trees_all_close(one, four, atol=1e-4)
    np.testing.assert_allclose(logged[1]["loss"], logged_by_four[1]["loss"], atol=1e-4)
    moved = jax.tree.map(lambda a, b: np.any(a != b), start.params, one.params)
    assert all(jax.tree.leaves(moved["backbone"]))
    chex.assert_trees_all_equal(one.constants, teacher)


class Dropout(nn.Module):
    dtype = np.float32

    @nn.compact
    def __call__(self, images, train):
        hidden = nn.Dense(32, name="adapter")(nn.Dense(4, name="fixed")(images.mean(axis=(1, 2))))
        return [nn.Dropout(0.5)(hidden, deterministic=not train)]


def count_distinct(arrays, count):
    return len(np.unique(np.reshape(arrays, (count, -1)).round(4), axis=0))


def test_every_draw_differs_between_images_views_devices_and_steps(stage_and_task):
    def spy(network, views, labels, *, key):
        draws = {"views": views, "loss's": jax.random.uniform(key, (4,))}
        draws["dropped"] = 1.0 * (network.backbone(views[0], True)[0] == 0)
        return network(views[0])[1].mean(), jax.lax.all_gather(draws, devices.AXIS)

    stage, task = stage_and_task("simsiam", module=Dropout(), loss=spy)
    batch = batch_for(stage, 4, np.tile(IMAGES[0], (16, 1, 1, 1)))
    batch = batch._replace(boxes=np.broadcast_to(batch.boxes[0, 0, 0], batch.boxes.shape))
    _, logged = two_steps(build_step(task), fresh_state(task), batch)
    # With equal boxes, only the fifth of the views that get no jitter may repeat.
    assert count_distinct([metrics["views"] for metrics in logged], 64) > 40
    assert count_distinct([metrics["loss's"] for metrics in logged], 8) == 8
    assert count_distinct([metrics["dropped"] for metrics in logged], 32) == 32


def test_only_the_trainable_parameters_move(stage_and_task):
    stage, task = stage_and_task("supervised", module=Dropout(), trainable="adapter|^head/")
    start = fresh_state(task)
    end, _ = two_steps(build_step(task), start, batch_for(stage, 1))
    moved = jax.tree.map(lambda a, b: bool(np.any(a != b)), start.params, end.params)
    both, neither = ({"kernel": value, "bias": value} for value in (True, False))
    assert moved == {"head": both, "backbone": {"adapter": both, "fixed": neither}}


def test_several_steps_a_dispatch_train_as_single_steps_do(stage_and_task):
    stage, task = stage_and_task("supervised", module=Dropout())

    def pauses(steps_at_once):
        batches = resident_batches(IMAGES, LABELS, stage.crops, 4, 0, steps_at_once)
        hooks = {"request": lambda: loop.Request.CONTINUE, "on_step": lambda: None}
        training = loop.train(
            build_step(task), fresh_state(task), batches, num_steps=8, steps_per_epoch=4, **hooks
        )
        return [(pause.step, jax.device_get(pause.state), pause.metrics) for pause in training]

    chex.assert_trees_all_close(pauses(1), pauses(3), atol=1e-5)


def test_a_stage_s_seed_depends_on_its_name_alone(stage_and_task):
    red, _ = stage_and_task("red")
    named = [dataclasses.replace(red, name=name) for name in ("red", "polish", "simsiam")]
    assert named[0].seed(5) == 17
    assert len({stage.seed(seed) for stage in named for seed in (0, 1, 2_000_000_000)}) == 9
    assert all(0 <= stage.seed(2**31 - 1) < 2**32 for stage in named)
