"""Folders that appear and vanish whole, while a running node reads beside them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from inference.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `path` if the block ends well."""
    path = path.resolve()
    with _scratch_beside(path) as scratch:
        new = scratch / "new"
        new.mkdir()
        yield new
        for file in new.iterdir():
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if path.exists():
            path.rename(scratch / "old")
        new.rename(path)


def remove(path: Path) -> None:
    with _scratch_beside(path) as scratch:
        path.rename(scratch / "old")


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
