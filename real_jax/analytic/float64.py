"""Float64 whatever the caller's x64 flag, and refusals where it cannot be had."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

Tree = TypeVar("Tree")


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def to_device(tree: Any) -> Any:
    """Turns host arrays into JAX arrays of the same type, on a device that has float64."""
    device = _host_device() if jax.default_backend() == "tpu" else None
    with jax.enable_x64(True):
        return jax.tree.map(
            lambda leaf: leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf, device), tree
        )


def device_near(array: jax.Array) -> Any:
    """Returns the array's device if that has float64, and otherwise the host's CPU."""
    (device,) = array.devices()
    return _host_device() if device.platform == "tpu" else device


def _host_device() -> Any:
    return jax.local_devices(backend="cpu")[0]


def settle_type(value: Any) -> Any:
    """Makes a tracer hold the type that it claims. Call it before enabling x64.

    With x64 off, vmap presents a 64-bit NumPy array as 32-bit, and converts it only on first use.
    """
    return jnp.copy(value) if is_traced(value) and value.dtype.itemsize == 4 else value


def prepare_tracers(tree: Tree) -> Tree:
    """Gathers traced arrays that are sharded, and keeps them from derivatives while x64 is off."""
    if not is_traced(tree):
        return tree
    has_x64 = jax.enable_x64.value

    def prepare(leaf: Any) -> Any:
        if not is_traced(leaf):
            return leaf
        leaf = leaf if has_x64 else _underivable(leaf)
        sharding = jax.typeof(leaf).sharding
        if not any(sharding.spec):
            return leaf
        with jax.enable_x64(True):
            return jax.sharding.reshard(leaf, jax.NamedSharding(sharding.mesh, jax.P()))

    return jax.tree.map(prepare, tree)


@jax.custom_jvp
def _underivable(value: jax.Array) -> jax.Array:
    return value


@_underivable.defjvp
def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    raise ValueError(
        "With x64 off, JAX would truncate this float64 derivative to float32. Differentiate "
        "inside `with jax.enable_x64(True):`, or pass the inputs through jax.lax.stop_gradient."
    )


def refuse_tpu(flag: jax.Array) -> jax.Array:
    """Returns a boolean array as it is, by an operation that cannot be lowered for a TPU."""
    return _not_on_tpu.bind(flag)


def _refuse_lowering(context: Any, flag: Any) -> Any:
    raise ValueError(
        "This float64 computation cannot be part of a TPU program: a TPU has no float64 units. "
        "Call it outside jit, where it runs on the host CPU, or gather float32 products on the "
        "TPU with `accumulate` and `fold` them in."
    )


# A trace does not know its platform, so only a lowering rule can refuse one.
_not_on_tpu = Primitive("real_jax_not_on_tpu")
_not_on_tpu.def_impl(lambda flag: flag)
_not_on_tpu.def_abstract_eval(lambda flag: flag)
batching.primitive_batchers[_not_on_tpu] = lambda flags, axes: (refuse_tpu(*flags), axes[0])
mlir.register_lowering(_not_on_tpu, lambda context, flag: [flag])
mlir.register_lowering(_not_on_tpu, _refuse_lowering, platform="tpu")
