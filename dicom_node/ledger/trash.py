"""Deletes files in two steps, so that a crash between the steps brings nothing back."""

from dicom_node.ledger.database import Ledger
from dicom_node.runtime.disk import sync_folder


def put(ledger: Ledger, folder: str, name: str) -> None:
    """Note a file for deletion. Call this in the transaction that drops its last reference."""
    ledger.run("INSERT OR IGNORE INTO trash VALUES (?)", f"{folder}/{name}")


def empty(ledger: Ledger) -> None:
    """Delete the files that were noted for deletion, and then the notes."""
    if paths := ledger.column("SELECT path FROM trash"):
        for path in paths:
            (ledger.data_dir / path).unlink(missing_ok=True)
        for folder in {(ledger.data_dir / path).parent for path in paths}:
            sync_folder(folder)
        with ledger.transaction():
            for path in paths:
                ledger.run("DELETE FROM trash WHERE path = ?", path)
