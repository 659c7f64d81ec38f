"""Folders that appear and vanish whole, while a running node reads beside them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from inference.errors import InputError

RETIRED = ".removed"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` if the block raises nothing."""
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


def write_whole(file: Path, text: str) -> None:
    """Write a text file in a bundle's folder, so that a reader sees the old or the new one."""
    with _scratch_beside(file.parent) as scratch:
        (scratch / file.name).write_text(text, "utf-8")
        (scratch / file.name).replace(file)


def retire(path: Path) -> Path:
    """Move a bundle's folder to `.removed`, since it may be the only copy of days of training."""
    places = (path.parent / RETIRED / f"{path.name}.{number}" for number in count(1))
    place = next(place for place in places if not place.exists())
    with _writing(path):
        place.parent.mkdir(exist_ok=True)
        return path.rename(place)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a hidden folder on the disk of `path`, so that renaming out of it is atomic."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
            yield Path(scratch)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
