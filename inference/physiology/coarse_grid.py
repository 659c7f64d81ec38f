"""The scan on cells of about 5 mm, so that anatomy is judged alike whatever the scanner's grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels

CELL_MM = 5.0


@dataclass(frozen=True)
class Survey:
    """A point is given in millimetres from the first cell: towards the head, back and left."""

    suv: np.ndarray
    step_mm: np.ndarray
    voxels_per_cell: np.ndarray

    @classmethod
    def of(cls, pet: Volume) -> Survey:
        spacing, shape = pet.grid.spacing_mm, np.array(pet.grid.shape)
        counts = np.clip(np.round(shape * spacing / CELL_MM), 1, shape).astype(int)
        return cls(average(pet.array, shape / counts), spacing * shape / counts, shape / counts)

    @property
    def cell_ml(self) -> float:
        return float(self.step_mm.prod()) / 1000

    def cells_of(self, voxels: Voxels) -> np.ndarray:
        """The flat index of each voxel's cell."""
        ratios = zip(voxels.index, self.voxels_per_cell, strict=True)
        return np.ravel_multi_index(
            [((i + 0.5) / n).astype(int) for i, n in ratios], self.suv.shape
        )

    def voxel_at(self, point: np.ndarray) -> np.ndarray:
        return (point / self.step_mm + 0.5) * self.voxels_per_cell - 0.5

    def point_of(self, voxel_index: np.ndarray) -> np.ndarray:
        return ((voxel_index + 0.5) / self.voxels_per_cell - 0.5) * self.step_mm

    def at(self, points: np.ndarray) -> np.ndarray:
        """The nearest cells' values. The last axis of `points` holds the coordinates."""
        index = np.moveaxis(np.rint(points / self.step_mm).astype(np.intp), -1, 0)
        return self.suv.take(np.ravel_multi_index(tuple(index), self.suv.shape, mode="clip"))

    def between(self, points: np.ndarray) -> np.ndarray:
        """Interpolated values, at a row for each point."""
        return ndimage.map_coordinates(self.suv, (points / self.step_mm).T, order=1, mode="nearest")

    def around(self, centre: np.ndarray, reach_mm: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """A block of cells, with the edge ones repeated past the scan, and its first point."""
        middle = np.rint(centre / self.step_mm).astype(int)
        reach = np.rint(np.asarray(reach_mm) / self.step_mm).astype(int)
        axes = [
            np.arange(m - r, m + r + 1).clip(0, n - 1)
            for m, r, n in zip(middle, reach, self.suv.shape, strict=True)
        ]
        return self.suv[np.ix_(*axes)], (middle - reach) * self.step_mm


def average(array: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Means over blocks that are `widths` voxels wide, a slab at a time to spare memory."""
    slices, rows, columns = map(_shares, array.shape, widths)
    result = np.empty((len(slices), len(rows), len(columns)), np.float32)
    for plane, shares in zip(result, slices, strict=True):
        plane[:] = rows @ sum(shares[k] * array[k] for k in np.flatnonzero(shares)) @ columns.T
    return result


def _shares(count: int, width: float) -> np.ndarray:
    """How much of each block (row) each voxel (column) makes up."""
    starts = np.arange(max(round(count / width), 1))[:, None] * width
    voxel = np.arange(count)
    overlap = (np.minimum(starts + width, voxel + 1) - np.maximum(starts, voxel)).clip(0)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)
