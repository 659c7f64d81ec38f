"""Compares the fields of view of two series."""

from __future__ import annotations

import numpy as np

from inference.dicom.series import Series
from inference.imaging.volume import Grid

_SAME_PLANE_COSINE = 0.9  # About 25°


def covered_share(series: Series, by: Series) -> float:
    """Return the share of one series' bounding box that lies within another's, from 0 to 1.

    If either series is incomplete the answer is 1, since it may yet cover anything.
    """
    if series.grid is None or by.grid is None:
        return 1.0
    (low, high), (other_low, other_high) = (
        _bounding_corners(series.grid),
        _bounding_corners(by.grid),
    )
    shared = np.minimum(high, other_high) - np.maximum(low, other_low)
    return float(np.prod(shared.clip(0) / (high - low)))


def share_plane(series: Series, other: Series) -> bool:
    """Return whether the slices of two series lie within about 25° of each other."""
    if series.grid is None or other.grid is None:
        return False
    return (
        abs(float(_slice_direction(series.grid) @ _slice_direction(other.grid)))
        > _SAME_PLANE_COSINE
    )


def _bounding_corners(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and the highest patient coordinates that a grid's voxels reach."""
    corners, half_voxel = grid.corners_lps, np.abs(grid.affine[:3, :3]).sum(axis=1) / 2
    return corners.min(axis=0) - half_voxel, corners.max(axis=0) + half_voxel


def _slice_direction(grid: Grid) -> np.ndarray:
    return grid.affine[:3, 0] / grid.spacing_mm[0]
