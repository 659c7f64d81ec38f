"""Compares the fields of view of two series."""

from __future__ import annotations

import numpy as np

from inference.dicom.series import Series
from inference.dicom.stacks import plane_normal
from inference.imaging.volume import Grid

_SAME_PLANE_COSINE = 0.9  # About 25°


def covered_share(series: Series, by: Series) -> float:
    """Return the share of one series' bounding box that lies within another's, from 0 to 1.

    If either series is incomplete the answer is 1, since it may yet cover anything.
    """
    return float(np.prod(_covered_shares(series, by)))


def covered_length_share(series: Series, by: Series) -> float:
    """Return the share of one series' length, from head to foot, that another covers."""
    return float(_covered_shares(series, by)[2])


def _covered_shares(series: Series, by: Series) -> np.ndarray:
    """Return the share of one series that another covers along each of the patient's axes."""
    if series.grid is None or by.grid is None:
        return np.ones(3)
    (low, high), (other_low, other_high) = map(_bounding_corners, (series.grid, by.grid))
    shared = np.minimum(high, other_high) - np.maximum(low, other_low)
    return shared.clip(0) / (high - low)


def share_plane(series: Series, other: Series) -> bool:
    """Return whether the slices of two series lie within about 25° of each other."""
    first, second = (plane_normal(one.header.frames[0].plane) for one in (series, other))
    return abs(float(first @ second)) > _SAME_PLANE_COSINE


def _bounding_corners(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and the highest patient coordinates that a grid's voxels reach."""
    corners, half_voxel = grid.corners_lps, np.abs(grid.affine[:3, :3]).sum(axis=1) / 2
    return corners.min(axis=0) - half_voxel, corners.max(axis=0) + half_voxel
