"""Sorts MR contours into regions, each of which is one job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from inference.dicom.header import Header
from inference.dicom.series import Series, SeriesKind
from inference.imaging.contours.masks import is_drawn_on, lies_on
from inference.pipeline import Need
from inference.routing.overlap import covered_share
from inference.routing.study import RouteTurn, frame_of_reference


@dataclass
class MrRegion:
    """Gathers the contours of one job: they share a place, and one series of each sequence."""

    frame: str
    contours: list[Header] = field(default_factory=list)
    drawn_on: dict[str, Series] = field(default_factory=dict)  # By sequence

    def admits(self, frame: str, drawn_on: Mapping[str, Series]) -> bool:
        """Return whether a contour in this frame, drawn on these series, belongs to the region."""
        return (
            frame == self.frame
            and all(self.drawn_on.get(name, one) is one for name, one in drawn_on.items())
            and all(covered_share(a, b) for a in self.drawn_on.values() for b in drawn_on.values())
        )


def find_regions(turn: RouteTurn, names: Mapping[Series, str]) -> list[MrRegion]:
    """Return the regions, in the order of their oldest contours.

    `names` gives the sequence of each MR series.
    """
    regions: list[MrRegion] = []
    for contour in turn.contours:
        under = [series for series in names if lies_on(contour, series.header)]
        own = [series for series in under if is_drawn_on(contour, series.header)]
        if not own and (not under or _is_of_other_images(contour, turn)):
            continue
        frame = frame_of_reference((own or under)[0])
        drawn_on = {names[one]: one for one in reversed(own) if frame_of_reference(one) == frame}
        _join(regions, frame, drawn_on).contours.append(contour)
    for series in names:
        if series.uid in turn.study.requests.outlined_series:
            _join(regions, frame_of_reference(series), {names[series]: series})
    if names and not regions and turn.route.contours is not Need.REQUIRED:
        return [MrRegion(frame_of_reference(next(iter(names))))]
    return regions


def _join(regions: list[MrRegion], frame: str, drawn_on: Mapping[str, Series]) -> MrRegion:
    """Add series that are drawn on to the region that admits them or to a new one; return it."""
    region = next((region for region in regions if region.admits(frame, drawn_on)), None)
    if region is None:
        regions.append(region := MrRegion(frame))
    region.drawn_on |= drawn_on
    return region


def _is_of_other_images(contour: Header, turn: RouteTurn) -> bool:
    """Return whether a contour belongs to images that are not MR, and so starts no MR job.

    On PET/MR that is what was drawn on the PET, and above all our own SEG.
    """
    images = (one.header for one in turn.study.series if one.kind is SeriesKind.IMAGE)
    is_on_other = any(is_drawn_on(contour, image) for image in images)
    return contour.is_ours or (is_on_other and not turn.requested)
