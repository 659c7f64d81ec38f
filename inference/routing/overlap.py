"""How much of one series' field of view another covers."""

from __future__ import annotations

import numpy as np

from inference.dicom.series import Series
from inference.imaging.volume import Grid


def covered_share(series: Series, by: Series) -> float:
    """From 0 to 1, by their boxes in patient space. An incomplete series may cover anything."""
    if series.grid is None or by.grid is None:
        return 1.0
    (low, high), (other_low, other_high) = _box(series.grid), _box(by.grid)
    shared = np.minimum(high, other_high) - np.maximum(low, other_low)
    return float(np.prod(shared.clip(0) / (high - low)))


def share_plane(series: Series, other: Series) -> bool:
    """Whether their slices lie within about 25° of each other."""
    if series.grid is None or other.grid is None:
        return False
    return abs(float(_normal(series.grid) @ _normal(other.grid))) > 0.9


def _box(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    corners, half_voxel = grid.corners_lps, np.abs(grid.affine[:3, :3]).sum(axis=1) / 2
    return corners.min(axis=0) - half_voxel, corners.max(axis=0) + half_voxel


def _normal(grid: Grid) -> np.ndarray:
    return grid.affine[:3, 0] / grid.spacing_mm[0]
