"""Puts the segments of some findings on the slices of a source series, with no overlaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inference.figures import Role
from inference.findings import Code, Segment
from inference.imaging.volume import Box, Grid, PlacedMask, place
from reporting.dicom import codes
from reporting.strings import bounded


@dataclass(frozen=True)
class PlacedSegment:
    """A segment as a SEG or RTSTRUCT holds it: numbered, not empty, and on the source's grid."""

    number: int  # Counts from 1.
    segment: Segment
    mask: PlacedMask

    @property
    def label(self) -> str:
        """Return a label that DICOM can hold."""
        return bounded(self.segment.label) or self.segment.role.value

    @property
    def category_and_type(self) -> tuple[Code, Code]:
        """Return the codes for what the segment outlines (PS3.16 CID 7150 and CID 7151)."""
        if self.segment.role in (Role.LESION, Role.COUNTED_IN_DOUBT, Role.DOUBTFUL):
            return codes.ABNORMAL_STRUCTURE, codes.LESION
        return codes.TISSUE, codes.TISSUE


def place_segments(segments: Sequence[Segment], grid: Grid) -> list[PlacedSegment]:
    """Return the segments that hold a voxel of `grid`. A shared voxel goes to the earliest.

    OHIF loses most voxels of some segments if any two overlap.
    """
    placed: list[PlacedSegment] = []
    for segment in segments:
        mask = place(segment.mask, grid)
        for earlier in placed:
            mask = _without(mask, earlier.mask)
        if mask.slices:
            placed.append(PlacedSegment(len(placed) + 1, segment, mask))
    return placed


def _without(mask: PlacedMask, other: PlacedMask) -> PlacedMask:
    """Return `mask` less the voxels of `other`. Only the part where their boxes meet is read."""
    common = tuple(
        slice(max(ours.start, theirs.start), min(ours.stop, theirs.stop))
        for ours, theirs in zip(mask.box, other.box, strict=True)
    )
    if any(part.start >= part.stop for part in common):
        return mask
    here, taken = _within(common, mask.box), other.array[_within(common, other.box)]
    if not (mask.array[here] & taken).any():
        return mask
    array = mask.array.copy()
    array[here] &= ~taken
    return replace(mask, array=array)


def _within(inner: Box, outer: Box) -> Box:
    """Return the box `inner`, counted from the corner of `outer`."""
    return tuple(
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(inner, outer, strict=True)
    )
