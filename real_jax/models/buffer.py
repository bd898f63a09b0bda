"""The fixed random layer between a backbone and the analytic classifier."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


def random_buffer(dim: int, width: int, seed: int) -> np.ndarray:
    """Draws B, [dim, width], from U(±1/√dim). A seed gives the same numbers in every NumPy."""
    bound = dim**-0.5
    return np.random.RandomState(seed).uniform(-bound, bound, (dim, width)).astype(np.float32)


def project(features: ArrayLike, buffer: ArrayLike) -> jax.Array:
    """Returns features · B, in full precision on every device."""
    return jnp.matmul(features, buffer, precision="highest")


def expand(features: ArrayLike, buffer: ArrayLike) -> jax.Array:
    """Returns the rows, X = ReLU(features · B)."""
    return jax.nn.relu(project(features, buffer))
