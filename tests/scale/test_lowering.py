"""What a TPU or a GPU would be given at ImageNet's shapes. Nothing here runs on one."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from real_jax.analytic.products import row_products
from real_jax.data.loading.batches import Batch
from real_jax.experiment.config import load_config, recipes
from real_jax.experiment.config.checks import STAGES
from real_jax.incremental.heads import Ridge, dot
from real_jax.support import devices
from real_jax.training.step import backbone_variables, build_step, init_state

DEVICES = 4


def lowered(function, *arguments):
    traced = jax.jit(function).trace(*arguments)
    return {p: traced.lower(lowering_platforms=(p,)).as_text() for p in ("tpu", "cuda")}


def shaped(dtype, *shape):
    return jax.ShapeDtypeStruct(shape, dtype)


@pytest.mark.parametrize(
    ("config", "stage"),
    [*(("imagenet1k", stage) for stage in STAGES), ("imagenet1k_best", "supervised")],
)
def test_a_train_step_lowers_in_bfloat16_without_float64(config, stage, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(devices, "compute_dtype", lambda: jnp.bfloat16)
        recipe = recipes.recipe_of(load_config(config), stage, 500, 640_000)
    state = jax.eval_shape(functools.partial(init_state, recipe.task, 0))
    if stage == "red":
        state = state._replace(teacher=backbone_variables(state))
    share = DEVICES, recipe.schedule.batch_size // DEVICES
    images = shaped(np.uint8, *share, recipe.crops.views, 224, 224, 3)
    batch = Batch(images, shaped(np.int32, *share), None)
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "tpu")
        texts = lowered(build_step(recipe.task), state, batch, shaped(np.int32, DEVICES))
    for text in texts.values():
        convolutions = re.findall(r"stablehlo\.convolution.*", text)
        assert len(convolutions) >= 20 and all(c.endswith("xbf16>") for c in convolutions)
        assert "all_reduce" in text and "f64" not in text


def test_each_analytic_product_is_highest_and_none_is_float64():
    def on_device(buffer, weights, features, labels, mask):
        head = Ridge(buffer)
        rows = head.expand({}, features)
        sums = row_products(rows, labels, mask, num_classes=1000, axis_name=devices.AXIS)
        return sums, jax.lax.psum(dot(rows, weights), devices.AXIS)

    texts = lowered(
        devices.parallel(on_device, (None, None, 0, 0, 0)),
        shaped(np.float32, 512, 16384),
        shaped(np.float32, 16384, 1000),
        shaped(np.float32, DEVICES, 2048, 512),
        shaped(np.int32, DEVICES, 2048),
        shaped(np.float32, DEVICES, 2048),
    )
    for text in texts.values():
        products = re.findall(r"stablehlo\.dot_general.*", text)
        assert len(products) > 5 and all("[HIGHEST, HIGHEST]" in p for p in products)
        assert "f64" not in text
