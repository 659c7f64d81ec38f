"""Puts a region that was drawn plane by plane onto a grid, whichever way the planes lie."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from inference.imaging.volume import Grid, Volume, place

_SAME_PLANE_MM = 0.15  # Some writers round coordinates to 0.1 mm.
_THICKEST_SLICE_MM = 10.0


def heights_mm(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Return the heights along a normal of the distinct planes in which points lie, in order."""
    heights = np.sort(points @ normal)
    return heights[np.diff(heights, prepend=-np.inf) > _SAME_PLANE_MM]


def slice_step_mm(heights: np.ndarray) -> float | None:
    """Return the distance of the nearest two planes, if they can be neighbouring slices."""
    step = float(np.diff(heights).min(initial=np.inf))
    return step if step <= _THICKEST_SLICE_MM else None


def step_along(grid: Grid, normal: np.ndarray) -> float:
    """Return how thick a layer must be to hold one voxel of each grid line that crosses it."""
    return float(np.abs(normal @ grid.affine[:3, :3]).max())


def layer(mask: np.ndarray, axes: np.ndarray, origin: np.ndarray, normal: np.ndarray) -> Volume:
    """Return a plane's mask as a volume of one slice, whose first axis is the unit normal."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([normal, axes, origin])
    return Volume(mask[None], Grid((1, *mask.shape), affine))


def share_outside(layers: Sequence[Volume], grid: Grid) -> float:
    """Return the share of the layers that lies beyond the grid, from an even sample of each."""
    outside = whole = 0.0
    for one in layers:
        if len(places := np.flatnonzero(one.array)):
            sample = np.unravel_index(places[:: len(places) // 200 + 1], one.grid.shape)
            is_outside = ~grid.contains(one.grid.to_patient(np.transpose(sample)))
            outside += is_outside.mean() * len(places)
            whole += len(places)
    return float(outside / whole) if whole else 0.0


def lie_in_slices(points: np.ndarray, grid: Grid) -> bool:
    """Return whether each point lies in the plane of one of the grid's slices."""
    index = grid.to_index(points)[:, 0]
    return bool((np.abs(index - index.round()) * grid.spacing_mm[0] <= _SAME_PLANE_MM).all())


def paint(layers: Sequence[Volume], thickness_mm: float, grid: Grid) -> Volume:
    """Return the mask of the voxels whose centres lie in the nearest layer, at this thickness."""
    mask = np.zeros(grid.shape, bool)
    if layers:
        normal = layers[0].grid.affine[:3, 0]
        heights = heights_mm(np.array([one.grid.affine[:3, 3] for one in layers]), normal)
        gaps = np.diff(heights, prepend=-np.inf, append=np.inf)
        # Neighbours meet half-way, so that uneven positions leave no crack between them.
        reach = np.where(gaps < 1.5 * thickness_mm, gaps, thickness_mm) / 2
        for one in layers:
            plane = np.abs(heights - one.grid.affine[:3, 3] @ normal).argmin()
            placed = place(_slab(one, reach[plane], reach[plane + 1]), grid)
            mask[placed.box] |= placed.array
    return Volume(mask, grid)


def _slab(one: Volume, below_mm: float, above_mm: float) -> Volume:
    """Return a layer as one slice that reaches this far below and above its plane."""
    affine = one.grid.affine.copy()
    # The nudge settles a centre that lies on a boundary in the same way everywhere.
    affine[:3, 3] += affine[:3, :3] @ (np.array([(above_mm - below_mm) / 2, 0, 0]) - 1e-4)
    affine[:3, 0] *= below_mm + above_mm
    return Volume(one.array, Grid(one.grid.shape, affine))
