"""Loads the configuration file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dicom_node.config.model import Config


def load_config(path: Path | None) -> Config:
    """Read and validate the whole configuration. Raises `InputError` at the first mistake.

    Without a path it reads ./config.toml, or returns the defaults if there is none.
    """
    from dicom_node.config.model import Config
    from dicom_node.config.reading import read

    return read(path, Config)


def sample_config() -> bytes:
    """Return the commented config.toml that `dicom-node init` writes.

    The file stands at the root of the project, and a wheel carries it inside this package.
    """
    package = Path(__file__).parent
    in_wheel = package / "config.toml"
    return (in_wheel if in_wheel.exists() else package.parents[1] / "config.toml").read_bytes()


def load_data_dir(path: Path | None) -> Path:
    """Read only `node.data_dir`. This imports no pipeline, so it is much quicker than the whole."""
    from dicom_node.config.reading import read
    from dicom_node.config.tables import NodeOnly

    return read(path, NodeOnly).node.data_dir
