"""The two forms of the solution, and how they start and gain classes."""

import dataclasses
import math
import numbers
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from real_jax.analytic import float64, symmetric
from real_jax.analytic.symmetric import Array, Tiles


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class State:
    """The recursive form: a pytree of float64 JAX arrays.

    Attributes:
        memory_tiles: R = (XᵀX + gamma I)⁻¹, in an internal layout; read it as `memory`.
        weights: W = R XᵀY, [dim, num_classes].
        gamma: The ridge penalty that the state began with, a scalar.
    """

    memory_tiles: Tiles
    weights: jax.Array
    gamma: jax.Array

    @property
    def memory(self) -> jax.Array:
        """R as a full matrix, [dim, dim]."""
        with jax.enable_x64(True):
            return symmetric.to_full(self.memory_tiles)

    @property
    def dim(self) -> int:
        return self.weights.shape[-2]

    @property
    def num_classes(self) -> int:
        return self.weights.shape[-1]

    def __repr__(self) -> str:
        return f"State(weights={self.weights!r}, gamma={self.gamma!r})"


class _ReadAsNumPy:
    """A dataclass field that may stay on a device until it is read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> np.ndarray:
        if instance is None:
            raise AttributeError(self.name)  # Tells the dataclass that there is no default.
        return np.asarray(vars(instance)[self.name])

    def __set__(self, instance: object, value: Array) -> None:
        vars(instance)[self.name] = value


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """The additive form: weighted sums over rows, which read as float64 NumPy arrays.

    The two large sums stay on the device that multiplied the rows until they are read.

    Attributes:
        gram_tiles: XᵀX, in an internal layout; read it as `gram`.
        cross: XᵀY, [dim, num_classes].
        counts: The weight of each class's rows, [num_classes]. For targets, the sum of |Y|.
        total_weight: The weight of all rows; their number, if none was given a weight.
        rounding: [dim]; entry (i, j) of XᵀX is off by about sqrt(rounding[i] * rounding[j]).
        has_float32_products: Whether any of the products were taken in float32.
    """

    gram_tiles: Tiles
    cross: _ReadAsNumPy = _ReadAsNumPy()
    counts: np.ndarray  # type: ignore[misc]
    total_weight: float  # type: ignore[misc]
    rounding: np.ndarray  # type: ignore[misc]
    has_float32_products: bool  # type: ignore[misc]

    @property
    def gram(self) -> np.ndarray:
        """XᵀX as a full matrix, [dim, dim]."""
        return symmetric.to_full(jax.device_get(self.gram_tiles))

    def large_sums(self) -> tuple[Tiles, Array]:
        """Returns the tiles of XᵀX, and XᵀY, wherever they lie."""
        return self.gram_tiles, vars(self)["cross"]

    def __getstate__(self) -> dict[str, Any]:
        return jax.device_get(vars(self))  # With x64 off, JAX arrays unpickle as float32.

    @property
    def dim(self) -> int:
        return len(self.rounding)

    @property
    def num_classes(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return (
            f"Statistics(dim={self.dim}, num_classes={self.num_classes}, "
            f"total_weight={self.total_weight:g})"
        )


Form = TypeVar("Form", State, Statistics)


def init(dim: int, num_classes: int, gamma: float | jax.Array = 0.1) -> State:
    """The state before any rows: R = I / gamma and W = 0."""
    _check_sizes(dim, num_classes)
    gamma = float64.refuse_truncated_gradients(float64.settle_type(gamma))
    with jax.enable_x64(True):
        penalty: Array
        if float64.is_traced(gamma):
            penalty = jnp.asarray(gamma, jnp.float64)
            penalty = jnp.where((penalty > 0) & jnp.isfinite(penalty), penalty, jnp.nan)
        else:
            penalty = np.asarray(checked_gamma(gamma))
        memory = symmetric.add_to_diagonal(symmetric.zeros(dim), 1 / penalty)
        weights = penalty * np.zeros((dim, num_classes))  # NaN where a traced gamma is invalid.
        return state_from_arrays(memory, weights, penalty)


def state_from_arrays(memory: Tiles, weights: Array, gamma: Array) -> State:
    return float64.to_device(State(memory, weights, gamma))


def init_statistics(dim: int, num_classes: int) -> Statistics:
    """The statistics of no rows."""
    _check_sizes(dim, num_classes)
    return Statistics(
        gram_tiles=symmetric.zeros(dim),
        cross=np.zeros((dim, num_classes)),
        counts=np.zeros(num_classes),
        total_weight=0.0,
        rounding=np.zeros(dim),
        has_float32_products=False,
    )


def grow(form: Form, num_classes: int) -> Form:
    """Adds classes, up to `num_classes` in all, for which every earlier row had the target 0."""
    _check_sizes(form.dim, num_classes)
    if num_classes < form.num_classes:
        raise ValueError(
            f"Cannot grow from {form.num_classes} classes to {num_classes}. "
            "Pass the new total, not the number to add."
        )
    added = (0, num_classes - form.num_classes)
    if isinstance(form, Statistics):
        cross, counts = np.pad(form.cross, ((0, 0), added)), np.pad(form.counts, added)
        return dataclasses.replace(form, cross=cross, counts=counts)  # type: ignore[call-arg]
    check_state(form)
    with jax.enable_x64(True):
        return dataclasses.replace(form, weights=jnp.pad(form.weights, ((0, 0), added)))


def checked_gamma(gamma: float | jax.Array) -> float:
    if np.ndim(gamma) != 0 or not 0 < float(gamma) < math.inf:
        raise ValueError(f"gamma must be a positive, finite number, not {gamma}.")
    return float(gamma)


def check_state(state: State) -> None:
    if not isinstance(state, State):
        raise ValueError(
            f"Expected a State, not {type(state).__name__}. Make one with `init` or `to_state`."
        )
    for leaf in jax.tree.leaves(state):
        if leaf.dtype != np.float64:
            raise ValueError(
                f"The state was turned into {leaf.dtype}, and the recursion needs float64. With "
                "x64 off, JAX does that to NumPy arrays passed to jit and to restored checkpoints. "
                "Keep the state as JAX arrays, and store it with `save` and `load`."
            )
    if state.weights.ndim != 2:
        raise ValueError(
            f"The state's weights have shape {state.weights.shape}, not [dim, num_classes]. "
            "Use jax.vmap for a batch of states."
        )


def check_finite_weights(state: State) -> None:
    if not np.isfinite(np.asarray(state.weights)).all():
        raise ValueError(
            "The state holds NaN or infinity: a traced update was given invalid rows or passed "
            "the conditioning limit. Repeat that update outside jit to see the cause."
        )


def check_statistics(statistics: Statistics) -> None:
    if not isinstance(statistics, Statistics):
        raise ValueError(
            f"Expected Statistics, not {type(statistics).__name__}. "
            "Make them with `init_statistics` and `accumulate`."
        )


def check_same_shape(a: State | Statistics, b: Statistics) -> None:
    check_statistics(b)
    if a.dim != b.dim:
        raise ValueError(f"Widths {a.dim} and {b.dim} differ. Both must use the same features.")
    if a.num_classes != b.num_classes:
        raise ValueError(
            f"The numbers of classes, {a.num_classes} and {b.num_classes}, differ. "
            "Use `grow` on the smaller."
        )


def _check_sizes(dim: int, num_classes: int) -> None:
    for name, size, least in (("dim", dim, 1), ("num_classes", num_classes, 0)):
        if not isinstance(size, numbers.Integral) or size < least:
            raise ValueError(f"{name} must be an integer of at least {least}, not {size!r}.")
