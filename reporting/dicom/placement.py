"""A mask on the slices of the source, without ever holding more of it than its bounding box."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from inference.imaging.volume import Box, Grid, Volume, bounding_box


@dataclass(frozen=True, eq=False)
class PlacedMask:
    grid: Grid
    box: Box
    array: np.ndarray  # What lies in `box`
    slices: frozenset[int]  # Those of `grid` that it touches

    def plane(self, index: int) -> np.ndarray:
        plane = np.zeros(self.grid.shape[1:], bool)
        plane[self.box[1:]] = self.array[index - self.box[0].start]
        return plane

    def overlaps(self, other: PlacedMask) -> bool:
        return any((self.plane(k) & other.plane(k)).any() for k in self.slices & other.slices)


def place(mask: Volume, grid: Grid) -> PlacedMask | None:
    """None if no voxel of `grid` lies in the mask."""
    if not mask.array.any():
        return None
    core = _turned_like(mask.crop(bounding_box(mask.array)), grid)
    edges = list(product(*((-0.5, n - 0.5) for n in core.grid.shape)))
    corners = grid.to_index(core.grid.to_patient(edges))
    starts = np.ceil(corners.min(axis=0)).clip(0, grid.shape).astype(int)
    stops = (np.floor(corners.max(axis=0)) + 1).clip(0, grid.shape).astype(int)
    if (stops <= starts).any():
        return None
    box = tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))
    array = core.with_array(np.asarray(core.array, bool)).on(grid.crop(box)).array
    slices = frozenset((starts[0] + np.flatnonzero(array.any(axis=(1, 2)))).tolist())
    return PlacedMask(grid, box, array, slices) if slices else None


def _turned_like(mask: Volume, grid: Grid) -> Volume:
    """Undoes a pipeline's swaps and flips of the axes, which spares the resampling."""
    step = np.linalg.solve(mask.grid.affine, grid.affine)[:3, :3]
    order = np.abs(step).argmax(axis=0)
    if len(set(order)) < 3:
        return mask
    array = mask.array.transpose(order)
    turned = Volume(array, Grid(array.shape, mask.grid.affine[:, [*order, 3]]))
    return turned.crop(tuple(slice(None, None, int(s)) for s in np.sign(step[order, range(3)])))
