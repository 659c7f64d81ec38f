"""The image series on which a contour object's ROIs can be placed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from inference.dicom.elements import Elements
from inference.dicom.frames import Frame
from inference.dicom.header import Header
from inference.imaging.volume import Grid


@dataclass(frozen=True, eq=False)
class Target:
    """A series on which ROIs can be placed, and the grid that their masks are to have."""

    headers: Sequence[Header]  # The first is a typical one.
    grid: Grid

    @cached_property
    def images(self) -> Mapping[str, Header]:
        """The series' instances, by their SOP Instance UID."""
        return {header.sop_uid: header for header in self.headers}

    def frames_of(self, references: Iterable[Elements]) -> list[Frame]:
        """Return those of the series' frames that image references name (PS3.3, table 10-3)."""
        found = []
        for reference in references:
            if header := self.images.get(reference.text("ReferencedSOPInstanceUID")):
                every = range(1, len(header.frames) + 1)
                numbers = map(int, reference.numbers("ReferencedFrameNumber") or every)
                found += [header.frames[number - 1] for number in numbers if number in every]
        return found
