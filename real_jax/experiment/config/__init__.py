"""Loading a config by path or name, and overriding its keys."""

import ast
import copy
import difflib
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from real_jax.experiment.config import learners
from real_jax.support.errors import UsageError
from real_jax.support.settings import flatten

_PACKAGE = Path(__file__).parents[2]
# A wheel holds the configs inside the package, and a checkout beside it.
_PACKAGED = next(p for p in (_PACKAGE / "configs", _PACKAGE.parent / "configs") if p.is_dir())
_EXAMPLES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def load_config(name: str) -> ConfigDict:
    """Returns the result of `get_config()` in this file, or in this packaged config."""
    packaged = {path.stem: path for path in sorted(_PACKAGED.glob("*.py"))}
    path = packaged.get(name, Path(name))
    if not path.is_file():
        raise UsageError(
            f"There is no config {name}. Give a file, or one of {', '.join(packaged)}."
        )
    names = runpy.run_path(str(path))
    if "get_config" not in names:
        raise UsageError(f"{path} must define get_config(), which returns the config.")
    return names["get_config"]()


def override(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy with these dotted keys changed. Text is parsed as the key's type."""
    config, known = copy.deepcopy(config), flatten(config)
    for key, value in learners.upgraded(values, config).items():
        if key not in known:
            nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            raise UsageError(f"There is no config key {key}. Did you mean {nearest}?")
        parsed = _parse(key, value, type(known[key])) if isinstance(value, str) else value
        config.update_from_flattened_dict({key: parsed})
    return config


def _parse(key: str, text: str, kind: type) -> Any:
    if key in learners.AUTOMATIC:
        if text.lower() in ("auto", "none"):
            return None
        kind = learners.AUTOMATIC[key]
    if kind is str:
        return text
    try:
        value = ast.literal_eval(text.capitalize() or "()")
    except (ValueError, SyntaxError):
        value = text
    if kind is tuple and isinstance(value, int | float | list):
        value = tuple(value) if isinstance(value, list) else (value,)
    if kind is float and type(value) is int:
        value = float(value)
    is_natural_order = key == "data.order_seed" and (value is None or type(value) is int)
    if type(value) is not kind and not is_natural_order:
        raise UsageError(f"{key} must be {_EXAMPLES.get(kind, 'a list like 1,2')}, not {text!r}.")
    return value
