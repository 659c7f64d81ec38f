"""Fills the polygons of an RT Structure Set (PS3.3, section C.8.8.6)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from inference.dicom.elements import Elements
from inference.errors import Decline, NothingDrawn
from inference.imaging.contours.layers import heights_mm, layer, slice_step_mm, step_along
from inference.imaging.volume import Grid, Volume

_MOST_CONTOUR_BYTES = 16 << 20
_MOST_CROSSINGS = 20_000_000


class StructureSet:
    """The polygons of an RTSTRUCT, by the number of their ROI."""

    def __init__(self, elements: Elements):
        self._items: dict[int | None, list[Elements]] = defaultdict(list)
        for item in elements.items("ROIContourSequence"):
            self._items[item.integer("ReferencedROINumber")].append(item)

    def image_uids(self, number: int) -> set[str]:
        """Return the SOP Instance UIDs of the images that an ROI's contours refer to."""
        images = (i for one in self._contours(number) for i in one.items("ContourImageSequence"))
        return {image.text("ReferencedSOPInstanceUID") for image in images}

    def points_lps(self, number: int) -> np.ndarray:
        """Return all the vertices of an ROI."""
        return np.concatenate(self._polygons(number))

    def layers(self, number: int, grid: Grid, is_drawn_on_grid: bool) -> tuple[list[Volume], float]:
        """Return an ROI's filled planes, and their thickness in mm.

        Raises `Decline` if the ROI encloses nothing or is damaged.
        """
        polygons = self._polygons(number)
        normal = _common_normal(polygons, grid)
        axes = _raster_axes(normal, grid)
        normal = np.cross(axes[:, 1], axes[:, 0])
        normal /= np.linalg.norm(normal)
        centres = np.array([polygon.mean(axis=0) for polygon in polygons])
        heights = heights_mm(centres, normal)
        by_plane = defaultdict(list)
        for polygon, height in zip(polygons, centres @ normal, strict=True):
            by_plane[heights[np.abs(heights - height).argmin()]].append(polygon)
        layers = [_fill(own, height, axes, normal, grid) for height, own in by_plane.items()]
        step_mm = None if is_drawn_on_grid else slice_step_mm(heights)
        return [one for one in layers if one], step_mm or step_along(grid, normal)

    def _contours(self, number: int) -> list[Elements]:
        return [one for item in self._items[number] for one in item.items("ContourSequence")]

    def _polygons(self, number: int) -> list[np.ndarray]:
        contours = self._contours(number)
        if not contours:
            raise NothingDrawn("it has no contour", "contour_blank")
        polygons = {}  # By their bytes, since a repeated one would cancel itself out
        for contour in contours:
            if contour.text("ContourGeometricType") in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR", ""):
                # Read as text whatever its VR: over 64 kB, Explicit VR can only hold it as UN.
                raw = contour.raw("ContourData", _MOST_CONTOUR_BYTES)
                polygons[raw] = _points(raw, contour.integer("NumberOfContourPoints"))
        closed = [polygon for polygon in polygons.values() if len(polygon) >= 3]
        if not closed:
            raise Decline(
                "it has only points or lines, which enclose nothing", "contour_not_closed"
            )
        return closed


def _points(raw: bytes, count: int | None) -> np.ndarray:
    """Return the vertices that a value of ContourData holds, one in each row."""
    try:
        points = np.array(raw.rstrip(b"\0").split(b"\\") if raw else [], float).reshape(-1, 3)
    except ValueError:
        raise Decline("its ContourData (3006,0050) is damaged", "contour_damaged") from None
    if not (np.abs(points) < 1e5).all() or len(points) < (count or 0) - 1:
        raise Decline("its ContourData (3006,0050) is damaged or cut short", "contour_damaged")
    return points


def _common_normal(polygons: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    """Return the normal of the polygons' planes: the image's own, unless another fits better."""
    centred = np.concatenate([polygon - polygon.mean(axis=0) for polygon in polygons])
    own = np.cross(grid.affine[:3, 1], grid.affine[:3, 2])
    own /= np.linalg.norm(own)
    fitted = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    own_error_mm, error_mm = (np.abs(centred @ normal).max() for normal in (own, fitted))
    if error_mm > max(0.1 * step_along(grid, fitted), 0.1):
        raise Decline("its contours do not lie in parallel planes", "contour_not_parallel")
    return own if own_error_mm <= 2 * error_mm + 0.002 else fitted


def _raster_axes(normal: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the steps between the rows and the columns of the pixels that are filled.

    Those are the image's own pixels where the planes are its slices, and finer ones otherwise.
    """
    in_plane = grid.affine[:3, 1:3]
    if np.abs(normal @ in_plane).max() < 1e-9:
        return in_plane
    first = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    first /= np.linalg.norm(first)
    pitch_mm = max(grid.spacing_mm.min() / 3, (grid.spacing_mm * grid.shape).max() / 4096)
    return np.column_stack([first, np.cross(normal, first)]) * pitch_mm


def _fill(
    polygons: Sequence[np.ndarray], height: float, axes: np.ndarray, normal: np.ndarray, grid: Grid
) -> Volume | None:
    """Return the layer of one plane's polygons, in which one inside another is a hole."""
    origin = grid.affine[:3, 3] + normal * (height - grid.affine[:3, 3] @ normal)
    to_pixels = np.linalg.pinv(axes).T
    starts = (np.concatenate(polygons) - origin) @ to_pixels
    ends = (np.concatenate([np.roll(one, -1, axis=0) for one in polygons]) - origin) @ to_pixels
    field = (grid.corners_lps - origin) @ to_pixels
    low = np.floor(np.maximum(starts.min(axis=0), field.min(axis=0))).astype(int)
    high = np.ceil(np.minimum(starts.max(axis=0), field.max(axis=0))).astype(int) + 1
    if (high <= low).any():
        return None
    mask = _even_odd(starts - low, ends - low, *(high - low))
    return layer(mask, axes, origin + axes @ low, normal)


def _even_odd(starts: np.ndarray, ends: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return the pixels to whose left an odd number of edges cross their row."""
    first, last = np.clip(np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)), 0, rows).astype(int)
    counts = last - first
    if counts.sum() > _MOST_CROSSINGS:
        raise Decline(
            "its ContourData (3006,0050) is too intricate to be a lesion's outline",
            "contour_too_large",
        )
    edge = np.repeat(np.arange(len(starts)), counts)
    row = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    start, step = starts[edge], (ends - starts)[edge]
    crossing = start[:, 1] + (row - start[:, 0]) * step[:, 1] / step[:, 0]
    column = np.clip(np.ceil(crossing), 0, columns).astype(int)
    crossings = np.bincount(row * (columns + 1) + column, minlength=rows * (columns + 1))
    return (crossings.reshape(rows, -1).cumsum(axis=1)[:, :columns] & 1).astype(bool)
