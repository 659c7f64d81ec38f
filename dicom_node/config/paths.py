"""Finds the files that settings name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def map_paths(value: Any, change: Callable[[Path], Path]) -> Any:
    """A copy of some settings, with each path in them changed."""
    if isinstance(value, Path):
        return change(value)
    if isinstance(value, dict):
        return {key: map_paths(item, change) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=map_paths(dict(value), change))
    return value


def files_in(path: Path) -> dict[str, Path]:
    """A folder's files by their relative names, a file under ".", or nothing."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {str(file.relative_to(path)): file for file in found if file.is_file()}
