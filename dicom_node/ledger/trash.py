"""Deletes files in two steps, so that a crash between the steps brings nothing back."""

from contextlib import suppress
from pathlib import Path

from dicom_node.ledger.database import Ledger
from dicom_node.runtime.disk import sync_folder


def put(ledger: Ledger, folder: str, name: str) -> None:
    """Note a file for deletion. Call this in the transaction that drops its last reference."""
    ledger.run("INSERT OR IGNORE INTO trash VALUES (?)", f"{folder}/{name}")


def empty(ledger: Ledger) -> None:
    """Delete the files that were noted for deletion, and then their notes.

    A file that cannot be deleted keeps its note, so that it holds up no other and is tried again.
    """
    if deleted := [path for path in paths(ledger) if _delete(ledger.data_dir / path)]:
        for folder in {(ledger.data_dir / path).parent for path in deleted}:
            with suppress(FileNotFoundError):
                sync_folder(folder)
        with ledger.transaction():
            for path in deleted:
                ledger.run("DELETE FROM trash WHERE path = ?", path)


def paths(ledger: Ledger) -> list[str]:
    """Return the files that are noted for deletion, relative to the data folder."""
    return ledger.column("SELECT path FROM trash")


def _delete(path: Path) -> bool:
    """Delete a file, and tell whether it is gone."""
    try:
        path.unlink(missing_ok=True)
    except OSError:
        return False
    return True
