"""The hand-written gradients against automatic ones."""

import contextlib
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from real_jax.cpu.convolution import convolve
from real_jax.cpu.layers import fast_layers
from real_jax.models.batch_norm import BatchNorm
from real_jax.models.resnet import ResNet
from real_jax.support import devices


@pytest.mark.parametrize(
    ("shape", "size", "stride", "outputs"),
    [
        ((8, 32, 33, 3), 3, 1, 4),
        ((6, 33, 34, 3), 3, 2, 4),
        ((3, 8, 9, 3), 1, 2, 4),
        ((2, 70, 71, 3), 7, 2, 4),
        ((5, 1, 2, 3), 3, 2, 4),  # One product for each output pixel.
        ((5, 2, 2, 3), 3, 1, 4),
        ((5, 4, 3, 3), 7, 2, 4),
        ((3, 5, 6, 16), 3, 1, 16),  # Two pixels at once.
        ((3, 5, 6, 20), 1, 1, 8),
        ((4, 8, 8, 48), 3, 1, 64),  # Winograd's, on whole tiles and on cut ones.
        ((3, 7, 13, 64), 3, 1, 48),
    ],
)
def test_convolution_and_its_gradients(shape, size, stride, outputs):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape).astype(np.float32)
    kernel = rng.normal(size=(size, size, shape[-1], outputs)).astype(np.float32)

    def reference(x, kernel, stride):
        layer = nn.Conv(outputs, (size, size), stride, padding=size // 2, use_bias=False)
        return layer.apply({"params": {"kernel": kernel}}, x)

    def values(function):
        y, pull_back = jax.vjp(lambda *a: function(*a, stride), x, kernel)
        return y, *pull_back(jax.random.normal(jax.random.key(0), y.shape))

    for ours, expected in zip(jax.jit(lambda: values(convolve))(), values(reference), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("context", [fast_layers, contextlib.nullcontext])
def test_batch_norm_over_four_devices_is_plain_batch_norm(context):
    rng = np.random.default_rng(0)
    x = rng.normal(2, 3, (8, 2, 2, 3)).astype(np.float32)
    params = {"scale": rng.normal(size=3), "bias": rng.normal(size=3)}
    stats = {"mean": np.zeros(3), "var": np.ones(3)}

    def ours(params, x):
        variables = {"params": params, "batch_stats": stats}
        with context():
            y, changed = BatchNorm().apply(variables, x, True, mutable=["batch_stats"])
        return jnp.sin(y).mean(), changed["batch_stats"]

    def plain(params, x):
        y = (x - x.mean((0, 1, 2))) / jnp.sqrt(x.var((0, 1, 2)) + 1e-5)
        return jnp.sin(y * params["scale"] + params["bias"]).mean()

    sharded = devices.parallel(jax.grad(ours, (0, 1), has_aux=True), (None, 0), out_axes=0)
    (by_params, by_x), running = sharded(params, x.reshape(4, 2, 2, 2, 3))
    expected_by_params, expected_by_x = jax.grad(plain, (0, 1))(params, x)
    np.testing.assert_allclose(by_x.reshape(x.shape) / 4, expected_by_x, atol=1e-6)
    for name in params:
        np.testing.assert_allclose(by_params[name].mean(0), expected_by_params[name], atol=1e-6)
    np.testing.assert_allclose(running["mean"][0], 0.1 * x.mean((0, 1, 2)), rtol=1e-5)
    np.testing.assert_allclose(running["var"][0], 0.9 + 0.1 * x.var((0, 1, 2), ddof=1), rtol=1e-5)


def test_only_the_context_brings_hand_written_gradients():
    network, images = ResNet((1,), (4,)), jnp.ones((2, 4, 4, 3))
    variables = jax.eval_shape(lambda: network.init(jax.random.key(0), images, False))

    def program():
        apply = functools.partial(network.apply, train=True, mutable=["batch_stats"])
        return str(jax.make_jaxpr(apply)(variables, images))

    with fast_layers():
        assert program().count("custom_vjp") == 6
    assert "custom_vjp" not in program()
