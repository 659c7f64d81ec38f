"""Where a volume came from, for the results that refer to it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pydicom import Dataset

from inference.imaging.volume import Grid


@dataclass(frozen=True)
class SourceFrame:
    sop_class_uid: str
    sop_uid: str
    frame_number: int | None  # From 1, in a multi-frame instance


@dataclass(frozen=True)
class Source:
    grid: Grid  # As acquired: slice k of it is `frames[k]`. Sheared if the gantry was tilted.
    frames: tuple[SourceFrame, ...]
    dataset: Callable[[str], Dataset]  # Parses an instance anew by its UID, without pixels
