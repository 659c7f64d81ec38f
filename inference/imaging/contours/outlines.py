"""Gathers the outlines of a presentation state or an SR into lesions, slice by slice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from inference.dicom.annotations import MOST_MARKS, AnnotationGraphic, MarkShape
from inference.dicom.stacks import plane_axes
from inference.errors import Decline
from inference.imaging.contours.interpolation import fill_outlines, interpolate_slices
from inference.imaging.contours.layers import FARTHEST_MM, IN_SLICE
from inference.imaging.contours.target import Target
from inference.imaging.volume import Grid, PlacedMask, Volume

_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 180, endpoint=False)
_CURVE_STEPS = 8  # Between two given points of a smooth curve
# Outlines are of one lesion across a gap of up to this many times the larger one's diameter. With
# only its ends and its middle outlined, that holds a lesion three times as long as it is wide.
_WIDEST_GAP_DIAMETERS = 1.5
_ALWAYS_BRIDGED_SLICES = 3
_LEAST_WAIST = 0.5  # An outline with less of both its neighbours' area may be of something else.
_LEAST_OUTLINED_SLICES = 4  # With fewer, a volume is some 10% too small, and at times 30%.


@dataclass(frozen=True)
class OutlinedLesion:
    """A lesion that is outlined on several slices, and interpolated between them."""

    name: str  # From the outlines' labels, or ""
    target: int  # The index of the target that it was drawn on
    mask: Volume
    method: str  # A clause that says how many slices were outlined
    doubts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Outline:
    """One closed mark on one slice."""

    target: int
    index: int  # Of the slice
    name: str
    pixels: PlacedMask

    @property
    def area_mm2(self) -> float:
        return float(np.count_nonzero(self.pixels.array) * self.pixels.grid.spacing_mm[1:].prod())

    def overlaps(self, other: _Outline) -> bool:
        """Return whether two outlines share a pixel when their slices are laid on each other."""
        pairs = list(zip(self.pixels.box[1:], other.pixels.box[1:], strict=True))
        return all(a.start < b.stop and b.start < a.stop for a, b in pairs) and bool(
            (self.pixels.plane(self.index) & other.pixels.plane(other.index)).any()
        )


def outlined_lesions(
    marks: Iterable[AnnotationGraphic], targets: Sequence[Target]
) -> tuple[list[OutlinedLesion], list[str]]:
    """Return the lesions that marks outline on the targets, and a clause on what is left out.

    A ruler or a lone outline within a lesion is taken for a measurement of it, and is passed over.
    """
    left_out: list[str] = []
    lesions, lone = _lesions_and_lone_marks(marks, targets, left_out)
    if lone:
        left_out.append(
            "a ruler, or an outline on a single slice, does not give a lesion's volume. Confirm "
            "the outline that the console proposes for it, or outline the lesion on its first and "
            "last slice, and on every second or third between them"
        )
    return lesions, list(dict.fromkeys(left_out))


def lone_marks(marks: Iterable[AnnotationGraphic], target: Target) -> list[np.ndarray]:
    """Return the points, in LPS, of each ruler or lone outline that is in no outlined lesion.

    Those of an outline are the pixels inside it.
    """
    return _lesions_and_lone_marks(marks, [target], [])[1]


def _lesions_and_lone_marks(
    marks: Iterable[AnnotationGraphic], targets: Sequence[Target], left_out: list[str]
) -> tuple[list[OutlinedLesion], list[np.ndarray]]:
    """Return the outlined lesions, and the points of each mark that belongs to none of them."""
    outlines, lone = [], []
    for target, index, mark, points_lps in _marks_on_slices(marks, targets, left_out):
        grid = targets[target].grid
        if mark.shape is not MarkShape.OPEN:
            polygon = _polygon(mark.shape, points_lps, grid)
            pixels = fill_outlines({index: [polygon]}, grid)
            if pixels.array.any():
                outlines.append(_Outline(target, index, mark.lesion_name, pixels))
                continue
        lone.append(points_lps)

    lesions = []
    for group in _groups(outlines):
        if len({one.index for one in group}) > 1:
            lesions.append(_interpolated(group))
        else:
            pixels = group[0].pixels
            index_of_each = np.argwhere(pixels.array) + [part.start for part in pixels.box]
            lone.append(pixels.grid.to_patient(index_of_each))
    return lesions, [
        points for points in lone if not any(_holds(one.mask, points.mean(0)) for one in lesions)
    ]


def _marks_on_slices(
    marks: Iterable[AnnotationGraphic], targets: Sequence[Target], left_out: list[str]
) -> list[tuple[int, int, AnnotationGraphic, np.ndarray]]:
    """Return each mark with its target, its slice and its points in patient coordinates.

    A clause is added to `left_out` for each mark that lies in no slice of the targets.
    """
    placed = []
    for count, mark in enumerate(islice(marks, MOST_MARKS + 1), 1):
        is_sound = (np.abs(mark.points) < FARTHEST_MM).all()  # NaN is not.
        places = list(_places_of(mark, targets)) if is_sound else []
        if not is_sound:
            left_out.append("the coordinates of a mark are damaged")
        elif not places and mark.shape is MarkShape.OPEN:
            continue  # A ruler on another series
        elif not places:
            left_out.append("an outline lies in no slice of the images that are measured")
        elif len({index for _, index, _ in places}) == targets[places[0][0]].grid.shape[0]:
            left_out.append("a mark is shown on every slice, so it outlines none of them")
        else:
            placed += [(target, index, mark, points) for target, index, points in places]
        if max(count, len(placed)) > MOST_MARKS:
            raise Decline(
                f"More than {MOST_MARKS} marks are drawn. Send the lesions' outlines alone.",
                "contour_too_large",
            )
    return placed


def _places_of(
    mark: AnnotationGraphic, targets: Sequence[Target]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield the target and slice of each image that a mark is on, with its points in mm."""
    for number, target in enumerate(targets):
        found = [
            frame.position + mark.points @ plane_axes(frame.plane).T
            for frame in target.frames_of(mark.images)
        ]
        if mark.points.shape[1] == 3:
            is_comparable = mark.frame_of_reference_uid == target.headers[0].frame_of_reference_uid
            found = [mark.points] if is_comparable else []
        for points_lps in found:
            heights = target.grid.to_index(points_lps)[:, 0]
            index = round(heights[0])
            if np.abs(heights - index).max() <= IN_SLICE and 0 <= index < target.grid.shape[0]:
                yield number, index, points_lps
                if not mark.images:  # It is in patient coordinates, and is drawn only once.
                    return


def _polygon(shape: MarkShape, points_lps: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the rows and columns of a closed mark's outline in its slice."""
    outline = points_lps
    if shape is MarkShape.CIRCLE:  # Round in mm, whatever the shape of the pixels
        centre, radius = points_lps[0], points_lps[1] - points_lps[0]
        outline = _ellipse(centre, radius, np.cross(grid.normal, radius))
    elif shape is MarkShape.ELLIPSE:
        outline = _ellipse(points_lps.mean(axis=0), *(points_lps[1::2] - points_lps[::2]) / 2)
    elif shape is MarkShape.CURVE:
        outline = _closed_curve(points_lps)
    return grid.to_index(outline)[:, 1:]


def _ellipse(centre: np.ndarray, major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Return points around the ellipse with these half axes."""
    return (
        centre + np.outer(np.cos(_ELLIPSE_ANGLES), major) + np.outer(np.sin(_ELLIPSE_ANGLES), minor)
    )


def _closed_curve(points: np.ndarray) -> np.ndarray:
    """Return points along the closed cubic spline through some points."""
    from scipy.interpolate import CubicSpline  # The receiving process must stay small.

    ring = np.vstack([points, points[:1]])
    along, first = np.unique(
        np.r_[0, np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum()], return_index=True
    )
    spline = CubicSpline(along, np.vstack([ring[first[:-1]], ring[:1]]), bc_type="periodic")
    return spline(np.linspace(0, along[-1], _CURVE_STEPS * len(along), endpoint=False))


def _groups(outlines: Sequence[_Outline]) -> list[list[_Outline]]:
    """Return the outlines of each lesion: those that overlap, and are on the same or near slices.

    Outlines that are labelled as different lesions stay apart. A label counts for that only if it
    is on several slices, since some viewers number each outline.
    """
    slice_counts = Counter(name for name, _ in {(one.name, one.index) for one in outlines})
    groups: list[list[_Outline]] = []

    def labels(members: Sequence[_Outline]) -> set[str]:
        return {one.name for one in members if one.name and slice_counts[one.name] > 1}

    for outline in sorted(outlines, key=lambda one: (one.target, one.index)):
        joined = [outline]
        for group in [group for group in groups if _continues(group, outline)]:
            if len(labels(group + joined)) < 2:
                groups.remove(group)
                joined = sorted(group + joined, key=lambda one: one.index)
        groups.append(joined)
    return sorted(groups, key=lambda group: (group[0].target, group[0].index))


def _continues(group: Sequence[_Outline], outline: _Outline) -> bool:
    """Return whether an outline belongs to a group, which is in order and has no later slice."""
    if group[0].target != outline.target:
        return False
    slice_mm = outline.pixels.grid.spacing_mm[0]
    before = next((one.index for one in reversed(group) if one.index < outline.index), 0)
    for one in reversed(group):
        if one.index < before:
            break
        gap = outline.index - one.index
        if one.overlaps(outline) and (
            gap <= _ALWAYS_BRIDGED_SLICES
            or gap * slice_mm
            <= _WIDEST_GAP_DIAMETERS * 2 * np.sqrt(max(one.area_mm2, outline.area_mm2) / np.pi)
        ):
            return True
    return False


def _interpolated(group: Sequence[_Outline]) -> OutlinedLesion:
    """Return the lesion that outlines on several slices make."""
    grid = group[0].pixels.grid
    drawn = PlacedMask.union([one.pixels for one in group], grid)
    names = Counter(one.name for one in group if one.name)
    return OutlinedLesion(
        name=max(names, key=names.__getitem__, default=""),
        target=group[0].target,
        mask=interpolate_slices(drawn.whole()),
        method=f"outlined on {len(drawn.slices)} of its {len(drawn.array)} slices"
        + ", and interpolated on the others" * (len(drawn.slices) < len(drawn.array)),
        doubts=tuple(_doubts(np.count_nonzero(drawn.array, axis=(1, 2)))),
    )


def _doubts(areas: np.ndarray) -> Iterator[str]:
    """Yield a clause on each reason to distrust a lesion with these outlined areas by slice."""
    drawn = np.flatnonzero(areas)
    gaps, areas = np.diff(drawn), areas[drawn]
    if len(drawn) < _LEAST_OUTLINED_SLICES and gaps.max() > 2:
        yield f"only {len(drawn)} of its {gaps.sum() + 1} slices are outlined, so its size is rough"
    elif gaps.max() > max(2 * np.median(gaps), _ALWAYS_BRIDGED_SLICES):
        yield f"{gaps.max() - 1} slices in a row are interpolated, and it may be two lesions"
    if (areas[1:-1] < _LEAST_WAIST * np.minimum(areas[:-2], areas[2:])).any():
        yield "one outline is far smaller than those on both sides, and may be of something else"


def _holds(mask: Volume, point_lps: np.ndarray) -> bool:
    """Return whether a point lies in a mask."""
    index = tuple(mask.grid.to_index(point_lps).round().astype(int))
    return bool(mask.grid.contains(point_lps) and mask.array[index])
