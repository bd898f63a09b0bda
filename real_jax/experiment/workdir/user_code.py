"""Digests of code, by which a run tells that a stored result is not what it would compute."""

import ast
import functools
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import jax

_OURS = Path(__file__).parents[2]
_INSTALLED = [
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib", "scripts")),
    *map(Path, [*site.getsitepackages(), site.getusersitepackages()]),
]


def modules_digest(*definitions: Any) -> str:
    """Covers each loaded module that is neither ours nor installed, and those of `definitions`."""
    named = {definition.__module__ for definition in definitions}
    paths = {
        path
        for name, module in list(sys.modules.items())
        if (path := Path(str(getattr(module, "__dict__", {}).get("__file__")))).suffix == ".py"
        and (name in named or not _is_within(path, [_OURS, *_INSTALLED]))
        and not _is_within(path, [_OURS])
        and path.is_file()
    }
    return _digest(sorted(_code_of(path) for path in paths))


def own_digest(*parts: str, without: Collection[str] = ()) -> str:
    """Covers these folders and files of real_jax, less the functions named in `without`."""
    paths = [p for part in parts for p in sorted((_OURS / part).rglob("*.py")) or [_OURS / part]]
    return _digest(_code_of(path, without) for path in paths)


@functools.cache
def checkout_digest(*parts: str) -> str:
    """Returns `own_digest` where real_jax may have been edited, and "" where it is installed."""
    return "" if _is_within(_OURS, _INSTALLED) else own_digest(*parts)


def program_digest(function: Callable[..., Any], *arguments: Any) -> str:
    """Covers what a JAX function computes, with every constant that it reads from anywhere."""
    program = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cpu",)).as_text()
    calls_python = "python_cpu_callback" in program
    return _digest([program, modules_digest() if calls_python else ""])


def _is_within(path: Path, folders: list[Path]) -> bool:
    return str(path).startswith(tuple(f"{folder}{os.sep}" for folder in folders))


def _code_of(path: Path, without: Collection[str] = ()) -> str:
    """Comments, docstrings and layout are left out."""
    tree = ast.parse(path.read_bytes())
    tree.body = [node for node in tree.body if getattr(node, "name", None) not in without]
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return ast.unparse(tree)


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:16]
