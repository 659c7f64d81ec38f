"""Puts a region that was drawn plane by plane onto a grid, whichever way the planes lie."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from inference.imaging.volume import Grid, Volume

_SAME_PLANE_MM = 0.15  # Some writers round coordinates to 0.1 mm.
_THICKEST_SLICE_MM = 10.0


def heights_mm(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The distinct planes in which these points lie, in order."""
    heights = np.sort(points @ normal)
    return heights[np.diff(heights, prepend=-np.inf) > _SAME_PLANE_MM]


def slice_step_mm(heights: np.ndarray) -> float | None:
    """How far apart the drawn-on image's slices are, if some neighbours were both drawn on."""
    step = float(np.diff(heights).min(initial=np.inf))
    return step if step <= _THICKEST_SLICE_MM else None


def step_along(grid: Grid, normal: np.ndarray) -> float:
    """How thick a layer must be to hold one voxel of each of the grid's lines that cross it."""
    return float(np.abs(normal @ grid.affine[:3, :3]).max())


def layer(mask: np.ndarray, axes: np.ndarray, origin: np.ndarray, normal: np.ndarray) -> Volume:
    """A plane's mask as a volume of one slice, whose first axis is the unit normal."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([normal, axes, origin])
    return Volume(mask[None], Grid((1, *mask.shape), affine))


def share_outside(layers: Sequence[Volume], grid: Grid) -> float:
    """How much of the layers lies beyond the grid, by an even sample of each."""
    outside = whole = 0.0
    for one in layers:
        if len(places := np.flatnonzero(one.array)):
            sample = np.unravel_index(places[:: len(places) // 200 + 1], one.grid.shape)
            index = grid.to_index(one.grid.to_patient(np.transpose(sample)))
            is_outside = (np.abs(index + 0.5 - np.divide(grid.shape, 2)) * 2 > grid.shape).any(1)
            outside += is_outside.mean() * len(places)
            whole += len(places)
    return float(outside / whole) if whole else 0.0


def lie_in_slices(points: np.ndarray, grid: Grid) -> bool:
    index = grid.to_index(points)[:, 0]
    return bool((np.abs(index - index.round()) * grid.spacing_mm[0] <= _SAME_PLANE_MM).all())


def paint(layers: Sequence[Volume], thickness_mm: float, grid: Grid) -> Volume:
    """A voxel is inside if its centre is inside the nearest layer, as thick as its slice was."""
    mask = np.zeros(grid.shape, bool)
    if layers:
        normal = layers[0].grid.affine[:3, 0]
        heights = heights_mm(np.array([one.grid.affine[:3, 3] for one in layers]), normal)
        gaps = np.diff(heights, prepend=-np.inf, append=np.inf)
        # Neighbours meet half-way, so that uneven positions leave no crack between them.
        reach = np.where(gaps < 1.5 * thickness_mm, gaps, thickness_mm) / 2
        for one in layers:
            place = np.abs(heights - one.grid.affine[:3, 3] @ normal).argmin()
            _paint_slab(one, reach[place], reach[place + 1], grid, mask)
    return Volume(mask, grid)


def _paint_slab(
    one: Volume, below_mm: float, above_mm: float, grid: Grid, mask: np.ndarray
) -> None:
    _, rows, columns = one.grid.shape
    corners = list(product((-below_mm, above_mm), (-0.5, rows - 0.5), (-0.5, columns - 0.5)))
    corners_index = grid.to_index(one.grid.to_patient(corners))
    low = np.clip(np.ceil(corners_index.min(axis=0) - 1e-3), 0, grid.shape).astype(int)
    high = np.clip(np.floor(corners_index.max(axis=0) + 1e-3) + 1, 0, grid.shape).astype(int)
    to_layer = np.linalg.inv(one.grid.affine) @ grid.affine
    down, across = np.ogrid[low[1] : high[1], low[2] : high[2]]
    for index in range(low[0], high[0]):
        # The nudge settles a centre that lies on a boundary in the same way everywhere.
        height, row, column = (
            a * index + b * down + c * across + d + 1e-4 for a, b, c, d in to_layer[:3]
        )
        row, column = np.floor(row + 0.5).astype(int), np.floor(column + 0.5).astype(int)
        inside = (-below_mm <= height) & (height < above_mm)
        inside &= (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        inside[inside] = one.array[0, row[inside], column[inside]]
        mask[index, low[1] : high[1], low[2] : high[2]] |= inside
