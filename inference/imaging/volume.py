"""Voxel arrays placed in patient space (DICOM's LPS, in millimetres)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
import xxhash
from numpy.typing import ArrayLike

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """`affine` (4 × 4) takes an array index (slice, row, column) to that voxel's centre."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def axial(
        cls, shape: tuple[int, ...], spacing_mm: ArrayLike, origin_lps: ArrayLike = (0, 0, 0)
    ) -> Grid:
        """Axes that run towards the head, the back and the left; spacing is in that order."""
        affine = np.eye(4)
        affine[:3, :3] = np.eye(3)[::-1] * np.asarray(spacing_mm, float)
        affine[:3, 3] = origin_lps
        return cls(tuple(shape), affine)

    @cached_property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @cached_property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def corners_lps(self) -> np.ndarray:
        return self.to_patient(list(product(*((0, n - 1) for n in self.shape))))

    def to_patient(self, index: ArrayLike) -> np.ndarray:
        return np.asarray(index, float) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, point_lps: ArrayLike) -> np.ndarray:
        offset = np.asarray(point_lps, float) - self.affine[:3, 3]
        return offset @ np.linalg.inv(self.affine[:3, :3]).T

    def crop(self, box: Box) -> Grid:
        ranges = [range(n)[part] for n, part in zip(self.shape, box, strict=True)]
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient([r.start for r in ranges])
        affine[:3, :3] *= [r.step for r in ranges]
        return Grid(tuple(len(r) for r in ranges), affine)

    def matches(self, other: Grid) -> bool:
        return self.shape == other.shape and np.allclose(
            self.corners_lps, other.corners_lps, atol=0.01, rtol=0
        )


@dataclass(frozen=True, eq=False)
class Volume:
    """An image (float32) or a mask (bool)."""

    array: np.ndarray
    grid: Grid

    def crop(self, box: Box) -> Volume:
        return Volume(self.array[box], self.grid.crop(box))

    def with_array(self, array: np.ndarray) -> Volume:
        return Volume(array, self.grid)

    def on(self, grid: Grid, fill: float = 0.0) -> Volume:
        """This volume on another grid: images linearly, masks by nearest neighbour."""
        if self.grid.matches(grid):
            return Volume(self.array, grid)
        import SimpleITK as sitk  # The receiving process uses grids, and must stay small.

        is_mask = self.array.dtype == bool
        image = sitk.GetImageFromArray(self.array.view(np.uint8) if is_mask else self.array)
        # Index to index, so that sheared grids work too. ITK counts the axes the other way round.
        step = np.linalg.inv(self.grid.affine) @ grid.affine
        transform = sitk.AffineTransform(
            step[:3, :3][::-1, ::-1].ravel().tolist(), step[:3, 3][::-1].tolist()
        )
        resampled = sitk.Resample(
            image,
            [int(n) for n in grid.shape[::-1]],
            transform,
            sitk.sitkNearestNeighbor if is_mask else sitk.sitkLinear,
            defaultPixelValue=fill,
        )
        array = sitk.GetArrayFromImage(resampled)
        return Volume(array.view(bool) if is_mask else array, grid)

    def reoriented(self) -> Volume:
        """The same voxels, with the axes swapped and flipped to lie closest to `Grid.axial`."""
        cosines = (self.grid.affine[:3, :3] / self.grid.spacing_mm)[::-1]
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        array = self.array.transpose(order)
        turned = Volume(array, Grid(array.shape, self.grid.affine[:, [*order, 3]]))
        steps = np.sign(cosines[range(3), order]).astype(int)
        return turned.crop(tuple(slice(None, None, step) for step in steps))

    def digest(self) -> str:
        """Identifies the values and their place, whichever way the axes run."""
        volume = self.reoriented()
        hasher = xxhash.xxh3_128(np.ascontiguousarray(volume.array).data.cast("B"))
        hasher.update((volume.grid.corners_lps.round(2) + 0.0).tobytes())
        return hasher.hexdigest()


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box:
    """The smallest box around a mask that is not empty, widened by `margin` voxels."""
    margins = np.broadcast_to(margin, mask.ndim)
    box = []
    for axis, extra in enumerate(margins):
        used = np.flatnonzero(mask.any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
        box.append(slice(int(max(used[0] - extra, 0)), int(used[-1] + 1 + extra)))
    return tuple(box)
