"""Sorts MR contours into regions, each of which is one job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from inference.dicom.header import Header
from inference.dicom.series import Series, SeriesKind
from inference.imaging.contours.masks import is_drawn_on, lies_on
from inference.pipeline import Need
from inference.routing.overlap import covered_share
from inference.routing.study import Turn, frame_of


@dataclass
class MrRegion:
    """What one case can hold: one frame of reference, one place in it, one T1, one T2, ..."""

    frame: str
    contours: list[Header] = field(default_factory=list)
    drawn_on: dict[str, Series] = field(default_factory=dict)  # By sequence

    def admits(self, frame: str, drawn_on: Mapping[str, Series]) -> bool:
        return (
            frame == self.frame
            and all(self.drawn_on.get(name, one) is one for name, one in drawn_on.items())
            and all(covered_share(a, b) for a in self.drawn_on.values() for b in drawn_on.values())
        )


def find_regions(turn: Turn, names: Mapping[Series, str]) -> list[MrRegion]:
    """In the order of their oldest contours. `names` are the MR series' sequences."""
    regions: list[MrRegion] = []
    for contour in turn.study.contours if turn.route.contours is not Need.NONE else ():
        under = [series for series in names if lies_on(contour, series.header)]
        own = [series for series in under if is_drawn_on(contour, series.header)]
        if not own and (not under or _is_of_other_images(contour, turn)):
            continue
        frame = frame_of((own or under)[0])
        drawn_on = {names[one]: one for one in reversed(own) if frame_of(one) == frame}
        region = next((region for region in regions if region.admits(frame, drawn_on)), None)
        if region is None:
            regions.append(region := MrRegion(frame))
        region.contours.append(contour)
        region.drawn_on |= drawn_on
    if names and not regions and turn.route.contours is not Need.REQUIRED:
        return [MrRegion(frame_of(next(iter(names))))]
    return regions


def _is_of_other_images(contour: Header, turn: Turn) -> bool:
    """On PET/MR, what was drawn on the PET starts no radiomics, least of all our own SEG."""
    images = (one.header for one in turn.study.series if one.kind is SeriesKind.IMAGE)
    is_on_other = any(is_drawn_on(contour, image) for image in images)
    return contour.is_ours or (is_on_other and not turn.requested)
