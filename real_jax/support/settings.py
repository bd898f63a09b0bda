"""Nested settings by dotted key."""

from typing import Any


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    """Takes dicts and ConfigDicts."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        is_group = hasattr(value, "items")
        flat |= flatten(value, f"{prefix}{key}.") if is_group else {prefix + key: value}
    return flat
