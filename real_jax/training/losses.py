"""The losses of the two streams and of RED.

Each takes the network bound to its variables, one device's views [views, n, size, size, 3] and
its labels [n]. It returns the mean loss and a dict of further means to log.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

from real_jax.support import collectives

Metrics = dict[str, jax.Array]
Network = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


def supervised(network: Network, views: jax.Array, labels: jax.Array) -> tuple[jax.Array, Metrics]:
    """Returns the cross-entropy of the first view."""
    _, logits = network(views[0])
    return cross_entropy(logits, labels), {"top1": _top1(logits, labels)}


def simsiam(network: Network, views: jax.Array, labels: jax.Array) -> tuple[jax.Array, Metrics]:
    """Returns the negative cosine between each view's prediction and the others' mean projection.

    With two views this is SimSiam (arXiv 2011.10566), and with more it is FastSiam.
    """
    projections, predictions = zip(*map(network, views), strict=True)
    targets = jax.lax.stop_gradient(projections)
    cosines = [
        cosine(prediction, functools.reduce(jnp.add, targets[:view] + targets[view + 1 :]))
        for view, prediction in enumerate(predictions)
    ]
    return -jnp.stack(cosines).mean(), {"spread": _spread(targets[0])}


def contrastive(
    network: Network, views: jax.Array, labels: jax.Array, *, temperature: float = 0.2
) -> tuple[jax.Array, Metrics]:
    """Returns InfoNCE: each view must pick out the mean of its own image's other views.

    Every image of the global batch is a candidate, however many devices share it.
    """
    projections, _ = network(views.reshape(-1, *views.shape[2:]))
    projections = projections.reshape(*views.shape[:2], -1)
    directions = _unit(projections)
    candidates = collectives.concatenate(_unit(directions.sum(axis=0) - directions), axis=1)
    logits = directions @ candidates.swapaxes(1, 2) / temperature
    own = jnp.broadcast_to(collectives.places(len(labels)), logits.shape[:2])
    metrics = {"spread": _spread(projections[0]), "matched": _top1(logits, own)}
    return cross_entropy(logits, own), metrics


def red(
    network: Network,
    views: jax.Array,
    labels: jax.Array,
    *,
    teacher: Callable[[jax.Array], jax.Array],
    teacher_weight: float,
) -> tuple[jax.Array, Metrics]:
    """Returns the negative cosine to the teacher's features, mixed with the cross-entropy.

    `teacher` gives the frozen teacher's features, and `teacher_weight` is the paper's λ.
    """
    features, logits = network(views[0])
    agreement = cosine(features, jax.lax.stop_gradient(teacher(views[0])))
    loss = -teacher_weight * agreement + (1 - teacher_weight) * cross_entropy(logits, labels)
    return loss, {"top1": _top1(logits, labels), "teacher_cosine": agreement}


def cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    """Returns the mean cosine between rows."""
    return optax.cosine_similarity(a, b, epsilon=1e-8).mean()


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the mean cross-entropy for integer labels."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def _top1(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return 100 * (logits.argmax(axis=-1) == labels).mean()


def _unit(rows: jax.Array, least_norm: float = 1e-8) -> jax.Array:
    return rows / optax.safe_norm(rows, least_norm, axis=-1, keepdims=True)


def _spread(z: jax.Array) -> jax.Array:
    """Near 1 when directions fill the sphere, and 0 when they have collapsed to one.

    BatchNorm gives a healthy row a norm near √width. It turns equal rows into far shorter ones,
    whose directions are rounding noise, so those are not stretched to unit length.
    """
    healthy_norm = z.shape[-1] ** 0.5
    return _unit(z, least_norm=healthy_norm / 2).std(axis=0).mean() * healthy_norm
