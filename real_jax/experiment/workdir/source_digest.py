"""A digest of code that ignores comments, docstrings and layout."""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

_CONSTANTS = (int, float, str, tuple, np.ndarray)


def source_digest(*definitions: Any) -> str:
    """Covers these functions and classes, and what they name in their own top-level package."""
    texts: set[str] = set()
    pending, visited = list(definitions), set()
    while pending:
        definition = pending.pop()
        if isinstance(definition, jax.custom_vjp):
            pending += [definition.fun, definition.fwd, definition.bwd]
            continue
        definition = inspect.unwrap(definition)
        if definition in visited:
            continue
        visited.add(definition)
        tree = _parse(definition)
        texts.add(ast.unparse(tree))
        for name, value in _named(tree, vars(sys.modules[definition.__module__])):
            if isinstance(value, _CONSTANTS):
                texts.add(f"{name} = {np.asarray(value, object).tolist()}")
            elif _is_code(value) and _package(value) == _package(definition):
                pending.append(value)
    return hashlib.sha256("\n".join(sorted(texts)).encode()).hexdigest()[:8]


def _parse(definition: Any) -> ast.Module:
    tree = ast.parse(textwrap.dedent(inspect.getsource(definition)))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
    return tree


def _named(tree: ast.Module, scope: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id, scope.get(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = scope.get(node.value.id)
            if inspect.ismodule(owner):
                yield node.attr, vars(owner).get(node.attr)


def _is_code(value: Any) -> bool:
    return callable(value) and (inspect.isfunction(inspect.unwrap(value)) or inspect.isclass(value))


def _package(definition: Any) -> str:
    return definition.__module__.partition(".")[0]
