"""What a TPU or a GPU would be given at ImageNet's shapes. Nothing here runs on one."""

import re

import jax
import numpy as np
import pytest

from real_jax.analytic.products import row_products
from real_jax.incremental.heads import Ridge, dot
from real_jax.support import devices


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_each_analytic_product_is_highest_and_none_is_float64(platform):
    def on_device(buffer, weights, features, labels, mask):
        head = Ridge(buffer)
        rows = head.expand({}, features)
        sums = row_products(rows, labels, mask, num_classes=1000, axis_name=devices.AXIS)
        return sums, jax.lax.psum(dot(rows, weights), devices.AXIS)

    shapes = [(512, 16384), (16384, 1000), (4, 2048, 512), (4, 2048), (4, 2048)]
    arguments = map(jax.ShapeDtypeStruct, shapes, [np.float32] * 3 + [np.int32, np.float32])
    traced = jax.jit(devices.parallel(on_device, (None, None, 0, 0, 0))).trace(*arguments)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert len(products) > 5 and all("[HIGHEST, HIGHEST]" in p for p in products)
    assert "f64" not in text
