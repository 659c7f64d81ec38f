"""Records which DICOM images a volume was read from, so that results can refer to them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset

from inference.imaging.volume import Grid


@dataclass(frozen=True)
class SourceFrame:
    """Identifies one slice: a classic instance, or one frame of a multi-frame instance."""

    sop_class_uid: str
    sop_uid: str
    frame_number: int | None  # Counts from 1. It is None for a classic instance.


@dataclass(frozen=True)
class Source:
    """Describes one series as it was acquired: slice k of `grid` is `frames[k]`.

    A body that was scanned in several series is described by the trunk's series, with the others
    in `joined`. All are in one frame of reference, but each has a grid of its own.
    """

    grid: Grid  # It is sheared if the gantry was tilted.
    frames: tuple[SourceFrame, ...]
    dataset: Callable[[str], Dataset]  # Parses the instance with that UID anew, without pixels.
    joined: tuple[Source, ...] = ()

    @property
    def parts(self) -> tuple[Source, ...]:
        """The series that the volume was read from, starting with this one."""
        return self, *self.joined

    def part_at(self, point_lps: ArrayLike) -> Source:
        """Return the series that shows a point. Of two, the one in which it lies deeper wins."""

        def depth_mm(part: Source) -> float:
            index, last = part.grid.to_index(point_lps)[0], part.grid.shape[0] - 1
            return float(np.minimum(index, last - index) * part.grid.spacing_mm[0])

        return max(self.parts, key=depth_mm)
