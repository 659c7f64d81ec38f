"""Keeps a long-running process from holding on to memory that it has done with."""

import ctypes
import gc

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, and each keeps the room of its largest object."""
    if _IS_GLIBC:
        _libc.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    """pynetdicom's associations are cycles, whose large buffers the collector does not count."""
    gc.collect()
    if _IS_GLIBC:
        _libc.malloc_trim(0)
