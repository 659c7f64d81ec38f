"""Digests of values, files and settings. The ledger keeps them, so their formulas must stay."""

import hashlib
import json
from pathlib import Path

from dicom_node.config.paths import files_in, map_paths
from inference.pipeline import Settings


def digest(*parts: object) -> str:
    """Return 32 hexadecimal digits that identify some plain values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def content_digest(path: Path) -> str:
    """Return a digest of a file's bytes, or of all the files in a folder."""
    files = files_in(path).items()
    return digest([(name, hashlib.sha256(file.read_bytes()).hexdigest()) for name, file in files])


def settings_digest(settings: Settings) -> str:
    """Return a digest of the settings that differ from their defaults; files count by content."""
    by_content = map_paths(settings, lambda path: Path(content_digest(path)))
    return digest(by_content.model_dump(mode="json", exclude_defaults=True))
