"""Finding a loss, backbone or head by its built-in name or as `module:attribute`."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from real_jax.support.errors import UsageError


def resolve(what: str, name: str, built_in: Mapping[str, Any]) -> Any:
    if name in built_in:
        return built_in[name]
    if ":" not in name:
        raise UsageError(
            f"There is no {what} {name!r}. Choose one of {', '.join(built_in)}, "
            "or name your own as module:attribute."
        )
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"Cannot load the {what} {name!r}: {error}. Is its folder on PYTHONPATH?"
        ) from error
