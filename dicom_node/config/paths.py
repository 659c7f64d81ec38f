"""Finds the files that settings name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def map_paths(value: Any, change: Callable[[Path], Path]) -> Any:
    """Return a copy of some settings with `change` applied to every path in them, at any depth."""
    if isinstance(value, Path):
        return change(value)
    if isinstance(value, dict):
        return {key: map_paths(item, change) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=map_paths(dict(value), change))
    return value


def files_in(path: Path) -> dict[str, Path]:
    """Return the files under a folder by their relative names.

    A path that is itself a file is listed under ".", and a missing path gives an empty result.
    """
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {str(file.relative_to(path)): file for file in found if file.is_file()}
