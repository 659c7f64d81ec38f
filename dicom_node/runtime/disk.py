"""Writes files and folders so that a power cut loses nothing."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

GB = 10**9


def sync_folder(folder: Path) -> None:
    """Sync a folder to disk. A new file's name survives a power cut only after this."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> Path:
    """Create a folder durably, unless it exists, for the node's own user alone. Return it."""
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync_folder(folder.parent)
    return folder


def write_file(path: Path, parts: Iterable[bytes]) -> None:
    """Write the parts to a file, and sync both the file and its folder."""
    with path.open("wb") as file:
        file.writelines(parts)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)


def free_gb(folder: Path) -> float:
    """Return the free space on the folder's disk, in gigabytes."""
    return shutil.disk_usage(folder).free / GB
