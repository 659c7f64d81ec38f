"""Puts each change of the installed models on the audit trail, however it was made."""

from pathlib import Path

from dicom_node.ledger import events
from dicom_node.ledger.database import Ledger
from inference.errors import InputError
from inference.models.bundle import bundle_folders, load_bundle


def record_model_changes(ledger: Ledger, models_dir: Path, actor: str = events.NODE) -> None:
    """Record the models that were installed, replaced or removed since the last call."""
    installed = {folder.name: _version(folder) for folder in bundle_folders(models_dir)}
    events.record_models(ledger, installed, actor)


def _version(folder: Path) -> str:
    """Return the words that tell a bundle from every other of its name."""
    try:
        bundle = load_bundle(folder)
    except InputError:
        return "damaged"
    return f"version {bundle.version}, checksum {bundle.checksum}"
