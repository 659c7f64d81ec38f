"""Reads a Segmentation's frames: binary, fractional or a label map (PS3.3, section C.8.20)."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from inference.dicom.frames import frame_views, read_frame
from inference.dicom.instance import Instance
from inference.dicom.pixels import stored_frames
from inference.dicom.stacks import plane_axes, plane_normal
from inference.errors import Decline, NothingDrawn
from inference.imaging.contours.layers import heights_mm, layer, slice_step_mm, step_along
from inference.imaging.volume import Grid, Volume, bounding_box

_MOST_FRAME_PIXELS = 8192**2


class SegFrames:
    """The frames of a SEG, by the number of their segment."""

    def __init__(self, instance: Instance):
        elements = instance.elements
        views = list(frame_views(elements))
        self._instance = instance
        self._frames = [frame for view in views if (frame := read_frame(view))]
        if len(self._frames) != (elements.integer("NumberOfFrames") or 1):
            raise Decline(
                "its frames have no valid position, orientation or spacing", "contour_damaged"
            )
        plane = self._frames[0].plane
        self._normal = plane_normal(plane)
        planes = {frame.plane for frame in self._frames}
        if any(abs(plane_normal(other) @ self._normal) < 0.9999 for other in planes):
            raise Decline("its frames are not parallel", "contour_not_parallel")
        if any(other.rows * other.columns > _MOST_FRAME_PIXELS for other in planes):
            raise Decline("its frames have too many Rows and Columns", "contour_too_large")
        self._spacing_mm = abs(views[0].number("SpacingBetweenSlices") or 0)
        self._is_label_map = elements.text("SegmentationType") == "LABELMAP"
        is_fractional = elements.text("SegmentationType") == "FRACTIONAL"
        self._least = (elements.number("MaximumFractionalValue") or 255) / 2 if is_fractional else 1
        self._numbers: dict[int | None, list[int]] = defaultdict(list)
        for number, view in enumerate(views):
            self._numbers[view.integer("ReferencedSegmentNumber")].append(number)

    def image_uids(self, number: int) -> set[str]:
        """Return no UID, since the object's reference to its series tells as much."""
        return set()

    def points_lps(self, number: int) -> np.ndarray:
        """Return three corners of each frame."""
        plane = self._frames[0].plane
        corners = np.array([(0, 0), (plane.rows, 0), (0, plane.columns)]) @ plane_axes(plane).T
        return np.concatenate([corners + frame.position for frame in self._frames])

    def layers(self, number: int, grid: Grid, is_drawn_on_grid: bool) -> tuple[list[Volume], float]:
        """Return a segment's planes, and their thickness in mm. Raises `Decline` if it is empty."""
        numbers = range(len(self._frames)) if self._is_label_map else self._numbers[number]
        layers, is_faint = [], False
        for place, stored in zip(numbers, stored_frames(self._instance, numbers), strict=True):
            inside = stored == number if self._is_label_map else stored >= self._least
            if inside.any():
                frame, box = self._frames[place], bounding_box(inside)
                axes = plane_axes(frame.plane)
                origin = frame.position + axes @ [part.start for part in box]
                layers.append(layer(inside[box].copy(), axes, origin, self._normal))
            elif not self._is_label_map:
                is_faint |= bool(stored.any())
        if not layers:
            raise (
                Decline("no voxel of it is half full", "contour_faint")
                if is_faint
                else NothingDrawn("it is empty", "contour_blank")
            )
        return layers, self._thickness_mm(grid, is_drawn_on_grid)

    def _thickness_mm(self, grid: Grid, is_drawn_on_grid: bool) -> float:
        """Return the distance between the slices on which the SEG was drawn.

        Empty frames are often left out, so the frames' own distance may be several slices.
        """
        positions = np.array([frame.position for frame in self._frames])
        step_mm = slice_step_mm(heights_mm(positions, self._normal))
        own_mm = step_along(grid, self._normal)
        slice_mm = own_mm if is_drawn_on_grid else self._frames[0].plane.thickness_mm
        if self._spacing_mm and not is_drawn_on_grid:
            return min(self._spacing_mm, step_mm or np.inf)
        if step_mm and (slice_mm is None or step_mm < 1.9 * slice_mm):
            return step_mm
        return slice_mm or own_mm
