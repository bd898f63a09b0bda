"""The two forms of the solution, and how they start and gain classes."""

import dataclasses
import numbers
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from real_jax.analytic import float64, symmetric
from real_jax.analytic.rows import as_real_array
from real_jax.analytic.symmetric import Array, Tiles


class Means(NamedTuple):
    """The weight of the rows so far, and the weighted means of their features and targets."""

    total_weight: Array
    x: Array
    y: Array


class _StateFields(NamedTuple):
    memory_tiles: Tiles
    weights: jax.Array
    gamma: jax.Array
    penalty_left: jax.Array
    means: Means | None


class State(_StateFields):
    """The recursive form: a pytree of float64 JAX arrays.

    It is a named tuple, which `flax.serialization` can store. Its constructor turns NumPy arrays
    into JAX arrays, so a state that Flax or `pickle` has restored stays float64 under jit.

    Attributes:
        memory_tiles: The memory matrix R = (XᵀX + gamma I)⁻¹, in tiles; read it as `memory`.
        weights: W = R XᵀY, [dim, num_classes].
        gamma: The ridge penalty that the state began with, a scalar or [dim].
        penalty_left: The factor by which forgetting has scaled that penalty; 1 without forgetting.
        means: With an intercept, the means by which X and Y are centred; otherwise None.
    """

    __slots__ = ()

    def __new__(cls, *fields: Any, **named: Any) -> "State":
        return cls._make(float64.to_device(_StateFields(*fields, **named)))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return jax.device_get(tuple(self))  # With x64 off, JAX arrays unpickle as float32.

    @property
    def memory(self) -> jax.Array:
        """The memory matrix R, whole, [dim, dim]."""
        with jax.enable_x64(True):
            return symmetric.to_full(self.memory_tiles)

    @property
    def intercept(self) -> jax.Array:
        """The scores of a row of zeros, [num_classes]. They are 0 without an intercept."""
        with jax.enable_x64(True):
            if self.means is None:
                return jnp.zeros_like(self.weights[..., 0, :])
            return self.means.y - (self.means.x[..., None] * self.weights).sum(axis=-2)

    @property
    def dim(self) -> int:
        """The number of features."""
        return self.weights.shape[-2]

    @property
    def num_classes(self) -> int:
        """The number of classes, or of outputs."""
        return self.weights.shape[-1]

    def __repr__(self) -> str:
        return f"State(weights={self.weights!r}, gamma={self.gamma!r})"


_KEYS = [jax.tree_util.GetAttrKey(name) for name in State._fields]
# Unlike the constructor, JAX's own rebuilding must leave the leaves as they are.
jax.tree_util.register_pytree_with_keys(
    State,
    flatten_with_keys=lambda state: (list(zip(_KEYS, state, strict=True)), None),
    unflatten_func=lambda _, fields: tuple.__new__(State, fields),
    flatten_func=lambda state: (state[:], None),
)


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
        """The number of features."""
        return len(self.rounding)

    @property
    def num_classes(self) -> int:
        """The number of classes, or of outputs."""
        return len(self.counts)

    def __repr__(self) -> str:
        return (
            f"Statistics(dim={self.dim}, num_classes={self.num_classes}, "
            f"total_weight={self.total_weight:g})"
        )


Form = TypeVar("Form", State, Statistics)


def init(
    dim: int,
    num_classes: int,
    gamma: ArrayLike = 0.1,
    *,
    prior: ArrayLike | None = None,
    intercept: bool = False,
) -> State:
    """Returns the state before any rows, in which R is 1 / gamma on its diagonal.

    Args:
        dim: The number of features.
        num_classes: The number of classes, or of outputs.
        gamma: The ridge penalty: a positive number, or one for each feature, [dim].
        prior: The weights towards which the penalty pulls, [dim, num_classes], or [dim] for one
            output. They are 0 by default.
        intercept: Whether each output gets an intercept, which is not penalised.
    """
    _check_sizes(dim, num_classes)
    gamma = checked_gamma(gamma, dim)
    prior = np.zeros((dim, num_classes)) if prior is None else as_real_array("prior", prior)
    if prior.shape != (dim, num_classes) and (prior.shape, num_classes) != ((dim,), 1):
        raise ValueError(f"prior must have shape ({dim}, {num_classes}), not {prior.shape}.")
    if not float64.is_traced(prior) and not np.isfinite(np.asarray(prior)).all():
        raise ValueError("prior holds NaN or infinity.")
    gamma, prior = float64.prepare_tracers((gamma, prior))
    with jax.enable_x64(True):
        penalty, weights = gamma.astype(float), prior.astype(float).reshape(dim, num_classes)
        if float64.is_traced(penalty):
            weights = jnp.where(((penalty > 0) & jnp.isfinite(penalty)).all(), weights, jnp.nan)
        memory = symmetric.add_to_diagonal(symmetric.zeros(dim), 1 / penalty)
        means = Means(np.zeros(()), np.zeros(dim), np.zeros(num_classes)) if intercept else None
        return State(memory, weights, penalty, np.ones(()), means)


def init_statistics(dim: int, num_classes: int) -> Statistics:
    """Returns the statistics of no rows."""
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

    def widened(array: Array) -> Array:
        xp = jnp if float64.is_traced(array) else np  # On the host, a new shape compiles nothing.
        return xp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, num_classes - form.num_classes)])

    if isinstance(form, Statistics):
        cross, counts = widened(form.cross), widened(form.counts)
        return dataclasses.replace(form, cross=cross, counts=counts)  # type: ignore[call-arg]
    check_state(form)
    with jax.enable_x64(True):
        means = form.means and form.means._replace(y=widened(form.means.y))
        return State(*form._replace(weights=widened(form.weights), means=means))


def checked_gamma(gamma: ArrayLike, dim: int) -> Array:
    """Returns gamma as a float64 NumPy array, or as the tracer that it is."""
    penalty = as_real_array("gamma", gamma)
    if penalty.shape not in ((), (dim,)):
        raise ValueError(f"gamma must be a number or have shape ({dim},), not {penalty.shape}.")
    if float64.is_traced(penalty):
        return penalty
    penalty = np.array(penalty, float)
    if not ((penalty > 0) & np.isfinite(penalty)).all():
        raise ValueError(f"gamma must be positive and finite, not {gamma}.")
    return penalty


def check_state(state: State) -> None:
    if not isinstance(state, State):
        raise ValueError(
            f"Expected a State, not {type(state).__name__}. Make one with `init` or `to_state`."
        )
    for leaf in (state.memory_tiles[0][0], state.weights):
        if leaf.dtype != np.float64:
            raise ValueError(
                f"The state was turned into {leaf.dtype}, and the recursion needs float64. With "
                "x64 off, Orbax does that: restore with `with jax.enable_x64(True): state = "
                "checkpointer.restore(path, state)`. So does jit, to a state of NumPy arrays: "
                "pass it `analytic.State(*state)`."
            )
    if state.weights.ndim != 2:
        raise ValueError(
            f"The state's weights have shape {state.weights.shape}, not [dim, num_classes]. "
            "Use jax.vmap for a batch of states."
        )


def on_device(state: State) -> State:
    """Checks a state, and returns it as JAX arrays on a device that has float64."""
    check_state(state)
    return State(*state) if type(state.weights) is np.ndarray else state


def has_finite_weights(state: State) -> bool:
    return bool(np.isfinite(np.asarray(state.weights)).all())


def check_finite_weights(state: State) -> None:
    if not has_finite_weights(state):
        raise ValueError(
            "The state holds NaN or infinity: a traced update or downdate was refused. "
            "Repeat that call outside jit to see the cause."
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
