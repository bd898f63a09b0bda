"""Having glibc reuse a step's scratch memory, where it would map and zero it anew."""

import contextlib
import ctypes
import importlib.util
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8


def use_one_arena() -> None:
    """Lets `keeping_freed_memory` reach XLA's threads. Call it before they start."""
    _set_options({_M_ARENA_MAX: 1})


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Within it, freed memory stays with the process. It is handed back at the end.

    It suits steps of one shape. Under it, arrays of changing sizes would grow the heap.
    """
    _set_options({_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1})
    try:
        yield
    finally:
        _set_options({_M_MMAP_MAX: 2**16, _M_MMAP_THRESHOLD: 2**22, _M_TRIM_THRESHOLD: 2**26})


def _set_options(values: dict[int, int]) -> None:
    # An accelerator's many loader threads would queue for a single arena.
    has_accelerator = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if platform.libc_ver()[0] == "glibc" and not has_accelerator:
        libc = ctypes.CDLL(None)
        for option, value in values.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)
