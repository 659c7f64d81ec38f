"""Compiles the loops that numpy has no fast form for."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function with numba, and keep the machine code on disk if that is possible."""
    try:
        return njit(cache=True, error_model="numpy")(function)
    except RuntimeError:  # Neither the package nor the user's cache folder can be written to.
        return njit(error_model="numpy")(function)
