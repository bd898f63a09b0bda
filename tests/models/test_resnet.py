import jax
import jax.numpy as jnp
import numpy as np
import pytest

from real_jax.models.resnet import ResNet


def test_it_trains_under_plain_jit_and_has_forward_derivatives():
    network = ResNet((1,), (4,), last_scale=1.0)
    images, direction = np.random.default_rng(0).normal(size=(2, 4, 6, 6, 3)).astype(np.float32)

    @jax.jit
    def slopes():
        variables = network.init(jax.random.key(0), images, False)

        def energy(x):
            return jnp.sin(network.apply(variables, x, True, mutable=["batch_stats"])[0][-1]).sum()

        forward = jax.jvp(energy, (images,), (direction,))[1]
        return forward, jnp.vdot(jax.grad(energy)(images), direction)

    forward, backward = slopes()
    assert abs(forward) > 0.1
    np.testing.assert_allclose(forward, backward, rtol=1e-3)


@pytest.mark.parametrize(
    ("network", "side", "parameters", "last_shape"),
    [
        (ResNet(stem="imagenet"), 224, 11_176_512, (1, 7, 7, 512)),
        (ResNet(), 32, 11_168_832, (1, 4, 4, 512)),
        (ResNet((5, 5, 5), (16, 32, 64)), 32, 466_256, (1, 8, 8, 64)),
    ],
)
def test_resnet_sizes(network, side, parameters, last_shape):
    stages, variables = jax.eval_shape(
        lambda: network.init_with_output(jax.random.key(0), jnp.zeros((1, side, side, 3)), False)
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == parameters
    assert stages[-1].shape == last_shape
