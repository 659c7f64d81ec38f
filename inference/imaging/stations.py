"""Joins the stations of a body scan, such as its trunk and its legs, into one volume.

The joined grid is that of the first station, extended to hold the others. So the first station's
voxels stay exactly as they are, and the others are resampled only if their voxels differ.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from inference.imaging.source import best_station
from inference.imaging.volume import Grid, Volume

_SLICES_AT_A_TIME = 32  # Resampling copies its input and its output, so it is done in slabs.


def joined_grid(stations: Sequence[Grid]) -> Grid:
    """Return the first grid, extended in all directions until it holds the others."""
    first = stations[0]
    corners = np.rint(np.vstack([first.to_index(grid.corners_lps) for grid in stations]))
    low, high = corners.min(axis=0), corners.max(axis=0)
    shape = tuple(int(length) for length in high - low + 1)
    return Grid(shape, first.affine).shifted(first.affine[:3, :3] @ low)


def join_stations(stations: Sequence[Grid], volumes: Iterable[Volume], fill: float) -> Volume:
    """Return one volume, each slice of which comes from the station that shows it best.

    `volumes` are the images on `stations`. They are taken one at a time, so that they need not
    all be in memory at once. What no station shows is `fill`.
    """
    grid = joined_grid(stations)
    middle = (np.array(grid.shape[1:]) - 1) / 2
    centres = grid.to_patient([(index, *middle) for index in range(grid.shape[0])])
    owners = best_station(stations, centres)
    array = np.empty(grid.shape, np.float32)
    unread = iter(volumes)
    for number in range(len(stations)):
        _paste(next(unread), np.flatnonzero(owners == number), Volume(array, grid), fill)
    return Volume(array, grid)


def _paste(station: Volume, slices: np.ndarray, joined: Volume, fill: float) -> None:
    """Write these slices of `joined` from a station's volume."""
    station = Volume(station.array, _snapped(station.grid, joined.grid))
    for start in range(0, len(slices), _SLICES_AT_A_TIME):
        some = slices[start : start + _SLICES_AT_A_TIME]
        slab = joined.grid.crop((slice(some[0], some[-1] + 1), slice(None), slice(None)))
        heights = station.grid.to_index(slab.corners_lps)[:, 0]
        ends = np.floor(heights.min() + 1e-6), np.ceil(heights.max() - 1e-6)
        first, last = np.clip(ends, 0, station.grid.shape[0] - 1).astype(int)
        under = station.crop((slice(first, last + 1), slice(None), slice(None)))
        joined.array[some] = under.on(slab, fill).array[some - some[0]]


def _snapped(station: Grid, joined: Grid) -> Grid:
    """Move a station's grid by under a voxel, so that voxels of equal size fall on the joined ones.

    Interpolating between them would only blur the image, and lower every SUVmax.
    """
    step = np.linalg.inv(joined.affine) @ station.affine  # From the station's indices to the joined
    for axis, length in enumerate(station.shape):
        exact = np.eye(3)[axis] * np.sign(step[axis, axis])
        if np.abs(step[axis, :3] - exact) @ station.shape < 0.5:
            middle = step[axis, 3] + step[axis, axis] * (length - 1) / 2
            step[axis] = *exact, np.rint(middle - exact[axis] * (length - 1) / 2)
    return Grid(station.shape, joined.affine @ step)
