"""Reads and writes the TOML files that `dicom-node calibrate` makes."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Literal, TypeVar

import tomli_w

from inference.errors import InputError
from inference.pipeline import Settings


class SiteFile(Settings):
    """What all such files begin with."""

    format: Literal[1] = 1
    method: str  # The `SuvrMethod.identity` with which the scans were measured


_File = TypeVar("_File", bound=SiteFile)


def read_site_file(path: Path, kind: type[_File], setting: str, method: str) -> _File:
    """Read the file that `setting` names. Raises `InputError` unless it was made with `method`."""
    try:
        content = kind.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path.name} is not a readable {setting} file of format 1. "
            "Make one with `dicom-node calibrate`."
        ) from error
    if content.method != method:
        raise InputError(
            f"{path.name} was made with other masks, another template or another version of the "
            f"method. Calibrate again into a new file, or remove the setting `{setting}`."
        )
    return content


def write_site_file(content: SiteFile, path: Path) -> None:
    """Write the file so that a running node never reads half of it."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(tomli_w.dumps(content.model_dump()), "utf-8")
    partial.replace(path)
