"""Reads the polygons of an RT Structure Set, and fills them (PS3.3, section C.8.8.6)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inference.dicom.elements import Elements
from inference.errors import Decline, NothingDrawn
from inference.imaging.contours.layers import (
    FARTHEST_MM,
    IN_SLICE,
    NEGLIGIBLE_SHARE,
    RoiSlabs,
    heights_mm,
    layer,
    slice_step_mm,
    step_along,
    thickened,
)
from inference.imaging.contours.polygons import Filled, Polygons, fill
from inference.imaging.contours.target import Target
from inference.imaging.volume import Grid, Volume

_XOR = "CLOSEDPLANAR_XOR"
# INTERPOLATED_PLANAR is no standard term. Some planning systems write it for the outlines that
# they filled in between the drawn ones.
_CLOSED_TYPES = {"CLOSED_PLANAR", _XOR, "INTERPOLATED_PLANAR", ""}
_ROUNDING_MM = 0.06  # Some writers round coordinates to 0.1 mm.
_MOST_ROUNDING_PIXELS = 0.1
_MOST_CONTOUR_BYTES = 16 << 20
_MOST_RASTER_PIXELS = 4096  # Along each side of a plane that is not one of the image's slices


class _Outlines(NamedTuple):
    """The closed contours of one ROI."""

    polygons: list[np.ndarray]  # Each holds its vertices in patient coordinates.
    is_xor: bool
    unclosed_count: int  # The ROI's other contours: points and open lines


class StructureSet:
    """The polygons of an RTSTRUCT, by the number of their ROI."""

    def __init__(self, elements: Elements):
        self._contours: dict[int | None, list[Elements]] = defaultdict(list)
        for item in elements.items("ROIContourSequence"):
            self._contours[item.integer("ReferencedROINumber")].append(item)

    def drawn_numbers(self) -> set[int | None]:
        """Return the numbers of the ROIs that have contours."""
        firsts = {n: items[0].item("ContourSequence") for n, items in self._contours.items()}
        return {number for number, contour in firsts.items() if "ContourData" in contour}

    def image_uids(self, number: int) -> set[str]:
        """Return the SOP Instance UIDs of the images that an ROI's contours refer to."""
        images = (i for one in self._items(number) for i in one.items("ContourImageSequence"))
        return {image.text("ReferencedSOPInstanceUID") for image in images}

    def points_lps(self, number: int) -> np.ndarray:
        """Return all the vertices of an ROI. Raises `Decline` as `drawing` does."""
        return np.concatenate(self._outlines(number).polygons)

    def drawing(self, number: int, target: Target, is_named: bool) -> RoiSlabs:
        """Return an ROI, filled. `is_named` says that the object names the target's series.

        Raises `Decline` if the ROI encloses nothing or is damaged.
        """
        outlines, grid = self._outlines(number), target.grid
        polygons = Polygons.of(outlines.polygons, [0] * len(outlines.polygons))
        centres = np.add.reduceat(polygons.vertices, polygons.firsts) / polygons.sizes[:, None]
        normal = _common_normal(polygons.vertices - centres[polygons.owners], grid)
        index = grid.to_index(centres)[:, 0]
        slices = index.round().astype(int)
        is_in_slices = normal is grid.normal and np.abs(index - slices).max() <= IN_SLICE
        doubts = []
        # Without a reference, contours on neighbouring slices show that they have their thickness.
        has_own_thickness = is_named or 1 in np.diff(np.sort(slices))
        if is_in_slices and has_own_thickness and np.ptp(slices) < 2 * grid.shape[0]:
            polygons = replace(polygons, planes=slices)
            raster = _fill_in_slices(polygons, outlines.is_xor, is_named, grid)
        else:
            raster = _fill_in_planes(outlines, centres, normal, grid)
            if not is_in_slices and not self.image_uids(number).isdisjoint(target.images):
                doubts.append("its contours do not lie in the slices that they refer to")
        unenclosing = outlines.unclosed_count + raster.flat_count
        if unenclosing == outlines.unclosed_count + len(outlines.polygons):
            raise _only_points_or_lines()
        if unenclosing:
            doubts.append(
                f"its points and open lines ({unenclosing}) enclose nothing and are left out"
            )
        if raster.ambiguous_share > NEGLIGIBLE_SHARE:
            doubts.append(
                "its contours cross each other or themselves, so it is unclear what is inside"
            )
        return RoiSlabs(raster.slabs, tuple(doubts), raster.cut_off_ml)

    def _items(self, number: int) -> list[Elements]:
        """Return the items of an ROI's ContourSequence."""
        return [one for item in self._contours[number] for one in item.items("ContourSequence")]

    def _outlines(self, number: int) -> _Outlines:
        """Return an ROI's closed contours. Raises `Decline` if it has none."""
        contours = self._items(number)
        if not contours:
            raise NothingDrawn("it has no contour", "contour_blank")
        polygons, kinds = [], set()
        for contour in contours:
            kind, points = contour.text("ContourGeometricType").upper(), _points(contour)
            returns_to_start = len(points) > 3 and np.array_equal(points[0], points[-1])
            if (kind in _CLOSED_TYPES and len(points)) or (
                kind == "OPEN_PLANAR" and returns_to_start
            ):
                polygons.append(points)
                kinds.add(kind)
        if not polygons:
            raise _only_points_or_lines()
        return _Outlines(polygons, _XOR in kinds, len(contours) - len(polygons))


class _Raster(NamedTuple):
    """The filled polygons of one ROI."""

    slabs: list[Volume]
    ambiguous_share: float
    cut_off_ml: float
    flat_count: int  # Polygons of one or two vertices that hold no pixel


def _only_points_or_lines() -> Decline:
    return Decline("it has only points or lines, which enclose nothing", "contour_not_closed")


def _points(contour: Elements) -> np.ndarray:
    """Return a contour's vertices, one in each row. Raises `Decline` if they are damaged."""
    # Read as text whatever its VR: over 64 kB, Explicit VR can only hold it as UN.
    raw = contour.raw("ContourData", _MOST_CONTOUR_BYTES)
    try:
        points = np.array(raw.rstrip(b"\0").split(b"\\") if raw else [], float).reshape(-1, 3)
    except ValueError:
        raise Decline("its ContourData (3006,0050) is damaged", "contour_damaged") from None
    # Some writers count the first vertex again as the last.
    is_short = len(points) < (contour.integer("NumberOfContourPoints") or 0) - 1
    if is_short or not (np.abs(points) < FARTHEST_MM).all():
        raise Decline("its ContourData (3006,0050) is damaged or cut short", "contour_damaged")
    return points


def _common_normal(offsets: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the normal of some polygons' planes: `grid.normal` itself, unless another fits better.

    `offsets` lead to each vertex from the centre of its polygon.
    """
    own_error_mm = np.abs(offsets @ grid.normal).max()
    if own_error_mm <= _ROUNDING_MM:
        return grid.normal
    fitted = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    error_mm = np.abs(offsets @ fitted).max()
    if error_mm > max(0.1 * step_along(grid, fitted), 0.1):
        raise Decline("its contours do not lie in parallel planes", "contour_not_parallel")
    return grid.normal if own_error_mm <= 2 * error_mm else fitted


def _snapped(polygons: Polygons, pixel_mm: np.ndarray) -> tuple[Polygons, np.ndarray]:
    """Return polygons without the rounding errors of those that run from centre to centre.

    Also returns which those are. OHIF and rt-utils trace a mask through its outermost pixels.
    """
    centres = polygons.vertices.round()
    tolerance = np.minimum(_ROUNDING_MM / pixel_mm, _MOST_ROUNDING_PIXELS)
    is_at_centre = (np.abs(polygons.vertices - centres) <= tolerance).all(axis=1)
    is_traced = np.logical_and.reduceat(is_at_centre, polygons.firsts)
    vertices = np.where(is_traced[polygons.owners, None], centres, polygons.vertices)
    return replace(polygons, vertices=vertices), is_traced


def _fill_in_slices(polygons: Polygons, is_xor: bool, is_named: bool, grid: Grid) -> _Raster:
    """Fill polygons that lie in a grid's slices, all in one pass.

    If they were drawn on this very series, a voxel whose centre lies on an outline is inside
    (PS3.3, section C.8.8.6.3). Otherwise the rule is that of `_fill_in_planes`.
    """
    in_pixels = replace(polygons, vertices=grid.to_index(polygons.vertices)[:, 1:])
    in_pixels, is_traced = _snapped(in_pixels, grid.spacing_mm[1:])
    field = np.array([(0, 0), np.subtract(grid.shape[1:], 1)])
    filled = fill(in_pixels, field, is_traced | is_named, is_xor)
    slab = Volume(filled.mask, grid.part(filled.corner, filled.mask.shape))
    flat_count = np.count_nonzero((polygons.sizes < 3) & ~is_traced)
    return _raster([slab], [filled], int(flat_count))


def _fill_in_planes(
    outlines: _Outlines, centres: np.ndarray, normal: np.ndarray, grid: Grid
) -> _Raster:
    """Fill polygons that may have been drawn on another series, each plane as a slab of its own.

    Unless an outline is traced from centre to centre, the centres on only two of its sides are
    inside. A CT's pixel edges often run right through a PET's centres, and taking them all would
    enlarge every lesion.
    """
    is_parallel = normal is grid.normal
    axes = grid.affine[:3, 1:3] if is_parallel else _fine_axes(normal, grid)
    normal = np.cross(axes[:, 1], axes[:, 0])
    normal /= np.linalg.norm(normal)
    to_pixels = np.linalg.pinv(axes).T
    heights = heights_mm(centres, normal)
    by_plane = defaultdict(list)
    for polygon, height in zip(outlines.polygons, centres @ normal, strict=True):
        by_plane[heights[np.abs(heights - height).argmin()]].append(polygon)

    layers, fills, flat_count = [], [], 0
    for height, own in by_plane.items():
        origin = grid.affine[:3, 3] + normal * (height - grid.affine[:3, 3] @ normal)
        polygons = Polygons.of([(one - origin) @ to_pixels for one in own], [0] * len(own))
        is_traced = np.zeros(len(own), bool)
        if is_parallel:
            polygons, is_traced = _snapped(polygons, grid.spacing_mm[1:])
        corners = (grid.corners_lps - origin) @ to_pixels
        field = np.array([corners.min(axis=0), corners.max(axis=0)])
        fills.append(filled := fill(polygons, field, is_traced, outlines.is_xor))
        layers.append(layer(filled.mask[0], axes, origin + axes @ filled.corner[1:], normal))
        flat_count += int(np.count_nonzero((polygons.sizes < 3) & ~is_traced))
    thickness_mm = slice_step_mm(heights) or step_along(grid, normal)
    return _raster(thickened(layers, thickness_mm), fills, flat_count)


def _fine_axes(normal: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the steps between the rows and the columns of fine pixels in an oblique plane."""
    first = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    first /= np.linalg.norm(first)
    extent_mm = (grid.spacing_mm * grid.shape).max()
    pitch_mm = max(grid.spacing_mm.min() / 3, extent_mm / _MOST_RASTER_PIXELS)
    return np.column_stack([first, np.cross(normal, first)]) * pitch_mm


def _raster(slabs: list[Volume], fills: Sequence[Filled], flat_count: int) -> _Raster:
    """Return slabs with the totals of the fills from which they were made, one from each."""
    pixels = sum(np.count_nonzero(filled.mask) for filled in fills)
    ambiguous_share = sum(filled.ambiguous_pixels for filled in fills) / max(pixels, 1)
    cut_off_ml = sum(
        filled.cut_off_pixels * slab.grid.voxel_ml
        for filled, slab in zip(fills, slabs, strict=True)
        if filled.cut_off_pixels
    )
    return _Raster(slabs, float(ambiguous_share), cut_off_ml, flat_count)
