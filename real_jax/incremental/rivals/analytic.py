"""Two relatives of the ridge head: GKEAL and DS-AL."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.incremental.heads import Memory, Phase, Ridge, dot, linear_scores
from real_jax.incremental.padding import map_rows
from real_jax.models import buffer as buffers


@dataclasses.dataclass(frozen=True)
class GaussianKernel(Ridge):
    """GKEAL (Zhuang et al., CVPR 2023): ridge regression on exp(-β |features - centre|²).

    The centres are features of the first phase's images, as many as the buffer is wide.

    Attributes:
        sharpness: β times the mean squared distance between centres.
    """

    sharpness: float = 1.0

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        if not memory:
            rows = np.random.default_rng(self.seed).permutation(len(phase.labels))
            memory = {"centres": phase.features[rows[: self.buffer.shape[1]]]}
        return super().learn(memory, phase)

    def expand(self, memory: Memory, features: ArrayLike) -> jax.Array:
        return _gaussian(features, memory["centres"], self.sharpness)

    def penalty(self, mean_square_norm: float, num_rows: int, width: int) -> float:
        """Takes no share of the norm: these rows are smooth, and a large γ costs them points."""
        return self.gamma


@jax.jit
def _gaussian(features: jax.Array, centres: jax.Array, sharpness: float) -> jax.Array:
    features, centres = features - centres.mean(axis=0), centres - centres.mean(axis=0)
    squares = (centres**2).sum(axis=1)
    distances = (features**2).sum(axis=1, keepdims=True) - 2 * dot(features, centres.T) + squares
    return jnp.exp(-sharpness * distances / (2 * squares.mean() + 1e-12))


@dataclasses.dataclass(frozen=True)
class DualStream(Ridge):
    """DS-AL (Zhuang et al., AAAI 2024): a second regression fits the residual of the first.

    Its rows are tanh(features · buffer). Each residual is that of its own phase's weights, so the
    result depends on how the classes are divided into phases.

    Attributes:
        compensation: The weight of the second stream's scores.
    """

    compensation: float = 0.6

    def learn(self, memory: Memory, phase: Phase) -> Memory:
        memory = super().learn(memory, phase)
        weights = np.asarray(memory["main"].weights, np.float32)
        expand = functools.partial(self.expand, memory)
        fitted = map_rows(lambda features: dot(expand(features), weights), phase.own_features)
        wanted = phase.own_labels[:, None] == np.arange(phase.num_classes)
        # These images say nothing true about the residual of classes that are not among them.
        residual = (wanted - fitted[:, : phase.num_classes]) * (phase.counts > 0)
        fit = self.fit(memory.get("compensation"), self._second_rows, phase, residual)
        # With the first stream's factors, since the two add up to one regression's scores.
        calibrated = (fit.weights * memory["factors"]).astype(np.float32)
        return {**memory, "compensation": fit.state, "compensation_weights": calibrated}

    def scores(self, memory: Memory, features: np.ndarray) -> np.ndarray:
        correction = linear_scores(self._second_rows(features), memory["compensation_weights"])
        return super().scores(memory, features) + self.compensation * correction

    def _second_rows(self, features: ArrayLike) -> jax.Array:
        return jnp.tanh(buffers.project(features, self.buffer))
