"""REAL's three losses.

Each takes the network bound to its variables, one device's views [views, n, size, size, 3] and
its labels [n]. It returns the mean loss and a dict of further means to log.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

Metrics = dict[str, jax.Array]
Network = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


def supervised(network: Network, views: jax.Array, labels: jax.Array) -> tuple[jax.Array, Metrics]:
    _, logits = network(views[0])
    return cross_entropy(logits, labels), {"top1": _top1(logits, labels)}


def simsiam(network: Network, views: jax.Array, labels: jax.Array) -> tuple[jax.Array, Metrics]:
    (z1, p1), (z2, p2) = network(views[0]), network(views[1])
    z1, z2 = jax.lax.stop_gradient((z1, z2))
    return -(cosine(p1, z2) + cosine(p2, z1)) / 2, {"spread": _spread(z1)}


def red(
    network: Network,
    views: jax.Array,
    labels: jax.Array,
    *,
    teacher: Callable[[jax.Array], jax.Array],
    teacher_weight: float,
) -> tuple[jax.Array, Metrics]:
    """`teacher` gives the frozen teacher's features, and `teacher_weight` is the paper's λ."""
    features, logits = network(views[0])
    agreement = cosine(features, jax.lax.stop_gradient(teacher(views[0])))
    loss = -teacher_weight * agreement + (1 - teacher_weight) * cross_entropy(logits, labels)
    return loss, {"top1": _top1(logits, labels), "teacher_cosine": agreement}


def cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    """The mean cosine between rows."""
    return optax.cosine_similarity(a, b, epsilon=1e-8).mean()


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def _top1(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return 100 * (logits.argmax(axis=-1) == labels).mean()


def _spread(z: jax.Array) -> jax.Array:
    """Near 1 when directions fill the sphere, and 0 when they have collapsed to one."""
    directions = z / optax.safe_norm(z, 1e-8, axis=-1, keepdims=True)
    return directions.std(axis=0).mean() * jnp.sqrt(z.shape[-1])
