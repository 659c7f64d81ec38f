"""Keeps a second node out of a data folder. The system frees the lock however a node ends."""

import fcntl
import os
from pathlib import Path
from typing import IO

from inference.errors import InputError

FILE = "node.lock"


def claim(data_dir: Path) -> IO[str]:
    """Lock the data folder until the returned file is closed. Raises `InputError` if taken."""
    file = (data_dir / FILE).open("a")
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise InputError(
            f"Another node is running on {data_dir}. Stop it, or give this one its own data_dir."
        ) from None
    return file


def is_claimed(data_dir: Path) -> bool:
    """Tell whether a node is running on the data folder, without taking its lock.

    The node itself must not call this: closing the file here would release its lock.
    """
    with (data_dir / FILE).open("a") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except OSError:
            return True
    return False
