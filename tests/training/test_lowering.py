"""What a TPU or a GPU would be given at ImageNet's shapes. Nothing here runs on one."""

import functools
import re

import jax
import numpy as np
import pytest

from real_jax.data.loading.batches import Batch
from real_jax.experiment.config import load_config
from real_jax.experiment.config.backbone import untrained_backbone
from real_jax.experiment.config.stages import stages_of
from real_jax.models.backbone import build
from real_jax.support import devices
from real_jax.training.step import backbone_variables, build_step, init_state

DEVICES = 4


def lowered(function, *arguments):
    traced = jax.jit(function).trace(*arguments)
    return {p: traced.lower(lowering_platforms=(p,)).as_text() for p in ("tpu", "cuda")}


def shaped(dtype, *shape):
    return jax.ShapeDtypeStruct(shape, dtype)


@pytest.mark.parametrize("name", ["imagenet1k", "imagenet1k_best"])
def test_the_train_steps_lower_in_bfloat16_without_float64(name, monkeypatch):
    config = load_config(name)
    backbone = untrained_backbone(config)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    for stage in stages_of(config)[-2:]:
        module = build(backbone.architecture, devices.compute_dtype())
        task = stage.task(module, backbone.preprocessing, 500, 450_000)
        state = jax.eval_shape(functools.partial(init_state, task, 0))
        state = state._replace(constants=backbone_variables(state) if stage.teacher else None)
        share, side = (DEVICES, stage.schedule.batch_size // DEVICES), task.preprocessing.size
        images = shaped(np.uint8, *share, stage.crops.views, side, side, 3)
        batch = Batch(images, shaped(np.int32, *share), None)
        for text in lowered(build_step(task), state, batch, shaped(np.int32, DEVICES)).values():
            convolutions = re.findall(r"stablehlo\.convolution.*", text)
            assert len(convolutions) >= 20 and all(c.endswith("xbf16>") for c in convolutions)
            assert "all_reduce" in text and "f64" not in text
