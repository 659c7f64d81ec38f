"""When to collect garbage, and when to give memory back to the system."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


@contextmanager
def loading() -> Iterator[None]:
    """What is made in here stays for good. Searching it for garbage takes a third of a start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each keeps the room of its largest object."""
    if _IS_GLIBC:
        _libc.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    """pynetdicom's associations are cycles, whose large buffers the collector does not count."""
    gc.collect()
    if _IS_GLIBC:
        _libc.malloc_trim(0)
