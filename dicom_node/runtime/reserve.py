"""Keeps a little disk space aside, since even removing a study must first write to the ledger."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dicom_node.runtime.disk import GB, free_gb

FILE = "reserve"
_SIZE = 16 * 2**20  # Removing a study of 5,000 instances writes about 10 MB to the ledger's log.
NEEDED_GB = _SIZE / GB
"""With less free space than this, the ledger may need the reserve."""


def fill(data_dir: Path) -> None:
    """Bring the reserve up to its size, taking at most half of what is free."""
    path = data_dir / FILE
    size = path.stat().st_size if path.exists() else 0
    wanted = min(_SIZE, int(size + free_gb(data_dir) * GB) // 2)
    if size < wanted and hasattr(os, "posix_fallocate"):
        with suppress(OSError), path.open("ab") as file:  # The next sweep tries again.
            os.posix_fallocate(file.fileno(), 0, wanted)


@contextmanager
def lent(data_dir: Path) -> Iterator[None]:
    """Free the reserve for the length of the block, if the disk is full."""
    if not (data_dir.is_dir() and free_gb(data_dir) < NEEDED_GB):
        yield
        return
    (data_dir / FILE).unlink(missing_ok=True)
    try:
        yield
    finally:
        fill(data_dir)
