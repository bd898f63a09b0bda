"""Reading files that a run can make again."""

from collections.abc import Callable
from typing import TypeVar

from etils import epath

from real_jax.support import devices
from real_jax.support.errors import Damaged
from real_jax.support.progress import log

Content = TypeVar("Content")


def read_if_intact(read: Callable[[epath.Path], Content], path: epath.Path) -> Content | None:
    """Returns the content, or None if any host finds it missing or damaged. All must call it."""
    try:
        content = read(path) if path.exists() else None
    except Damaged as error:
        log.warning(f"{error} Its work is done again.")
        content = None
    return content if devices.on_all_hosts(content is not None) else None
