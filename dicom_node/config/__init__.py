"""The configuration file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dicom_node.config.model import Config


def load_config(path: Path | None) -> Config:
    """The whole configuration. Raises `InputError` at the first mistake."""
    from dicom_node.config.model import Config
    from dicom_node.config.reading import read

    return read(path, Config)


def load_data_dir(path: Path | None) -> Path:
    """Only where the node keeps its data, which is much quicker to learn."""
    from dicom_node.config.reading import read
    from dicom_node.config.tables import NodeOnly

    return read(path, NodeOnly).node.data_dir
