"""Classifiers that learn frozen features one phase at a time."""

import abc
import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.incremental import readout, ridge
from real_jax.incremental.padding import pad
from real_jax.models import buffer as buffers
from real_jax.support import devices

Memory = Any  # A head's state: any pytree, and an empty dict before the first phase.


@dataclasses.dataclass(frozen=True)
class Phase:
    """The labelled features of one phase.

    Attributes:
        own_features: The rows of `features` that this host holds. On one host, that is all.
        labels: The label of every row, [n]. Labels count classes in learning order.
        num_classes: The number of classes so far, with this phase's.
        own_rows: Which rows `own_features` are.
    """

    own_features: np.ndarray
    labels: np.ndarray
    num_classes: int
    own_rows: np.ndarray | slice = dataclasses.field(default_factory=lambda: slice(None))

    @functools.cached_property
    def features(self) -> np.ndarray:
        """The features of every row, [n, dim]. If one host reads them, all must."""
        return gather_rows(self.own_features, np.arange(len(self.labels))[self.own_rows])

    @property
    def own_labels(self) -> np.ndarray:
        """The labels of `own_features`."""
        return self.labels[self.own_rows]

    @property
    def counts(self) -> np.ndarray:
        """The number of this phase's rows in each class, [num_classes]."""
        return np.bincount(self.labels, minlength=self.num_classes)


@dataclasses.dataclass(frozen=True)
class Head(abc.ABC):
    """Pure functions over a memory, which is all that one phase hands to the next.

    Attributes:
        seed: The seed of whatever the head draws.
    """

    seed: int = dataclasses.field(default=0, kw_only=True)

    @abc.abstractmethod
    def learn(self, memory: Memory, phase: Phase) -> Memory:
        """Returns the memory after this phase."""

    @abc.abstractmethod
    def scores(self, memory: Memory, features: np.ndarray) -> ArrayLike:
        """Returns [n, classes so far]. The highest score of a row is the prediction."""

    def describe(self, memory: Memory) -> dict[str, Any]:
        """Returns JSON values that the results should record, such as a setting that it chose."""
        return {}


@dataclasses.dataclass(frozen=True)
class Ridge(Head):
    """REAL's and ACIL's classifier: ridge regression on ReLU(features · buffer).

    Attributes:
        buffer: The random layer, [dim, width].
        gamma: The least ridge penalty.
        gamma_share: The least penalty as a share of the first phase's mean squared row norm. None
            is `readout.fading_share`.
        calibrate: Whether scores are made independent of each class's number of images. None does
            so as far as those numbers differ.
    """

    buffer: np.ndarray
    gamma: float = 0.1
    gamma_share: float | None = None
    calibrate: bool | None = None

    def expand(self, memory: Memory, features: ArrayLike) -> jax.Array:
        """Returns the rows that are regressed on, [n, width]."""
        return buffers.expand(features, self.buffer)

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        expand = functools.partial(self.expand, memory)
        fit = self.fit(memory.get("main"), expand, phase, phase.own_labels)
        cross = add_by_class(memory.get("cross"), fit.cross.astype(float))
        counts = add_by_class(memory.get("counts"), phase.counts)
        factors = readout.class_factors((fit.weights * cross).sum(axis=0), counts, self.calibrate)
        sums = {"main": fit.state, "cross": cross, "counts": counts, "factors": factors}
        return {**memory, **sums, "main_weights": (fit.weights * factors).astype(np.float32)}

    def scores(self, memory: Memory, features: np.ndarray) -> np.ndarray:
        return linear_scores(self.expand(memory, features), memory["main_weights"])

    def describe(self, memory: Memory) -> dict[str, Any]:
        return {"gamma": float(np.asarray(memory["main"].gamma))} if "main" in memory else {}

    def penalty(self, mean_square_norm: float, num_rows: int, width: int) -> float:
        """Returns γ, for a first phase whose rows have this mean squared norm, number and width."""
        share = self.gamma_share
        share = readout.fading_share(num_rows, width) if share is None else share
        return readout.choose_gamma(self.gamma, share, mean_square_norm)

    def fit(self, state: Any, expand: ridge.Expand, phase: Phase, targets: np.ndarray) -> ridge.Fit:
        """Regresses the targets of this host's rows on their expansion, with this head's γ."""
        features, count = phase.own_features, phase.num_classes
        return ridge.learn(
            state, expand, features, targets, num_classes=count, penalty=self.penalty
        )


def dot(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """Multiplies matrices in full float32, which accelerators do not use by default."""
    return jnp.matmul(a, b, precision="highest")


def linear_scores(rows: ArrayLike, weights: np.ndarray) -> np.ndarray:
    """Returns rows · weights, without compiling anew for each number of classes."""
    return np.asarray(dot(rows, pad(weights, axis=1)))[:, : weights.shape[1]]


def add_by_class(earlier: np.ndarray | None, added: np.ndarray) -> np.ndarray:
    """Adds sums [..., classes] to those of earlier phases, which had fewer classes or none."""
    return added if earlier is None else pad(earlier, added.shape[-1], axis=-1) + added


def gather_rows(own: np.ndarray, own_rows: np.ndarray) -> np.ndarray:
    """Joins every host's rows of one array, given their places in it. All hosts must call it."""
    if jax.process_count() == 1:
        return own
    return devices.concatenate_hosts(own)[np.argsort(devices.concatenate_hosts(own_rows))]
