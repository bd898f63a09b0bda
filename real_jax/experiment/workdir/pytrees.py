"""Any pytree as named arrays and JSON, bit for bit and without pickling.

Orbax would need the tree's shapes before it restores it, and would turn float64 into float32.
"""

import ast
import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef

from real_jax import analytic
from real_jax.support.errors import Damaged, UsageError

Arrays = dict[str, np.ndarray]


def encode(tree: Any, like: Any) -> tuple[Arrays, Any]:
    """Returns the arrays and a description. A structure equal to that of `like` is not stored.

    Raises:
        UsageError: The tree holds something that cannot be stored, such as a function.
    """
    leaves, structure = jax.tree.leaves(tree, _is_kernel_form), _structure(tree)
    arrays: Arrays = {}
    kinds = []
    for index, leaf in enumerate(leaves):
        kind, parts = _encode_leaf(leaf)
        kinds.append({**kind, "parts": list(parts)})
        arrays |= {f"{index}/{name}": part for name, part in parts.items()}
    is_alike = structure == _structure(like)
    return arrays, {"leaves": kinds, "nodes": None if is_alike else _encode_nodes(structure)}


def decode(arrays: Arrays, description: Any, like: Any) -> Any:
    """Returns the tree that `encode` was given. It imports no module."""
    leaves = [
        _decode_leaf(kind, {name: arrays[f"{index}/{name}"] for name in kind["parts"]})
        for index, kind in enumerate(description["leaves"])
    ]
    if description["nodes"] is None:
        return _structure(like).unflatten(leaves)
    return _decode_nodes(description["nodes"]).unflatten(leaves)


def _structure(tree: Any) -> PyTreeDef:
    return jax.tree.structure(tree, _is_kernel_form)


def _is_kernel_form(node: Any) -> bool:
    return isinstance(node, analytic.State | analytic.Statistics)


def _encode_leaf(leaf: Any) -> tuple[dict[str, Any], Arrays]:
    if _is_kernel_form(leaf):
        return {"kind": "kernel"}, analytic.to_arrays(leaf)
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic):
        return {"kind": "literal", "text": _literal(leaf)}, {}
    if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        kind: dict[str, Any] = {"kind": "key", "impl": str(jax.random.key_impl(leaf))}
        return kind, {"data": np.asarray(jax.random.key_data(leaf))}
    array = np.asarray(leaf)
    if array.dtype.hasobject:
        raise _refusal("an array of objects")
    library = "jax" if isinstance(leaf, jax.Array) else "numpy" if array is leaf else "scalar"
    # As bytes, since safetensors reads neither bfloat16 nor text into NumPy.
    kind = {"kind": library, "dtype": str(array.dtype), "shape": array.shape}
    return kind, {"bytes": array.ravel().view(np.uint8)}


def _decode_leaf(kind: dict[str, Any], parts: Arrays) -> Any:
    if kind["kind"] == "kernel":
        return analytic.from_arrays(parts)
    if kind["kind"] == "literal":
        return _parse(kind["text"])
    if kind["kind"] == "key":
        return jax.random.wrap_key_data(jnp.asarray(parts["data"]), impl=kind["impl"])
    array = parts["bytes"].view(kind["dtype"]).reshape(kind["shape"]).copy()
    if kind["kind"] == "jax":
        with jax.enable_x64(True):
            return jnp.asarray(array)
    return array[()] if kind["kind"] == "scalar" else array


def _encode_nodes(structure: PyTreeDef) -> dict[str, Any]:
    if (node := structure.node_data()) is None:
        return {}
    kind, static = node
    name = [kind.__module__, kind.__qualname__]
    if _loaded_type(*name) is not kind:
        raise _refusal(f"a {kind.__qualname__}, which is not defined at the top of a module")
    children = [_encode_nodes(child) for child in structure.children()]
    return {"type": name, "static": _literal(static), "children": children}


def _decode_nodes(node: dict[str, Any]) -> PyTreeDef:
    if not node:
        return jax.tree.structure(0)
    if (kind := _loaded_type(*node["type"])) is None:
        raise Damaged(f"A checkpoint holds a {'.'.join(node['type'])}, which is not loaded.")
    return PyTreeDef.from_node_data_and_children(
        jax.tree_util.default_registry,
        (kind, _parse(node["static"])),
        [_decode_nodes(child) for child in node["children"]],
    )


def _loaded_type(module: str, name: str) -> Any:
    if (module, name) == ("builtins", "NoneType"):
        return type(None)
    return functools.reduce(
        lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(module)
    )


def _literal(value: Any) -> str:
    # Dicts keyed by labels have NumPy's integers as keys, which this prints as Python's.
    with np.printoptions(legacy="1.25"):
        text = repr(value)
    try:
        _parse(text)
    except (ValueError, SyntaxError):
        raise _refusal(f"{text:.80}") from None
    return text


def _parse(text: str) -> Any:
    return float(text) if text in ("inf", "-inf", "nan") else ast.literal_eval(text)


def _refusal(what: str) -> UsageError:
    return UsageError(
        f"The learner's state cannot be checkpointed, since it holds {what}. Keep only arrays, "
        "numbers and text in it, or give `initial_state` the same structure."
    )
