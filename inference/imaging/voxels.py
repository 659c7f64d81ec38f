"""Sets of voxels as sorted indices: avid tissue is a few thousandths of a scan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from inference.imaging.volume import Box, Grid, Volume, bounding_box

NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])


@dataclass(frozen=True, eq=False)
class Voxels:
    flat: np.ndarray  # Rising indices into the flattened grid
    grid: Grid

    @classmethod
    def at_least(cls, image: Volume, level: float) -> Voxels:
        size = image.array[0].size
        found = [np.flatnonzero(plane >= level) + k * size for k, plane in enumerate(image.array)]
        return cls(np.concatenate(found), image.grid)

    @classmethod
    def of_mask(cls, mask: Volume, grid: Grid) -> Voxels:
        """The voxels of `grid` whose centres lie in a mask, which may have another grid."""
        nothing = cls(np.empty(0, np.intp), grid)
        if not mask.array.any():
            return nothing
        drawn = mask.crop(bounding_box(mask.array, 1))
        box = box_around(drawn.grid, grid)
        if box is None:
            return nothing
        index = np.add(np.argwhere(drawn.on(grid.crop(box)).array), [part.start for part in box])
        return cls(np.ravel_multi_index(tuple(index.T), grid.shape), grid)

    def __len__(self) -> int:
        return len(self.flat)

    def __getitem__(self, chosen: np.ndarray) -> Voxels:
        return Voxels(self.flat[chosen], self.grid)

    def __or__(self, other: Voxels) -> Voxels:
        return Voxels(np.union1d(self.flat, other.flat), self.grid)

    def __sub__(self, other: Voxels) -> Voxels:
        return self[~np.isin(self.flat, other.flat, assume_unique=True)]

    def equals(self, other: Voxels) -> bool:
        return np.array_equal(self.flat, other.flat)

    @cached_property
    def index(self) -> tuple[np.ndarray, ...]:
        return np.unravel_index(self.flat, self.grid.shape)

    @property
    def volume_ml(self) -> float:
        return len(self) * self.grid.voxel_ml

    def mask(self) -> Volume:
        """On the smallest box that holds them."""
        box = tuple(slice(i.min(), i.max() + 1) if len(i) else slice(0, 1) for i in self.index)
        grid = self.grid.crop(box)
        array = np.zeros(grid.shape, bool)
        array[tuple(i - part.start for i, part in zip(self.index, box, strict=True))] = True
        return Volume(array, grid)

    def shadow(self, axis: int) -> np.ndarray:
        """Their projection along an axis."""
        others = [a for a in range(3) if a != axis]
        array = np.zeros([self.grid.shape[a] for a in others], bool)
        array[tuple(self.index[a] for a in others)] = True
        return array

    @cached_property
    def labels(self) -> np.ndarray:
        """For each voxel, the number of its 26-connected component."""
        # With a margin, a step off one edge of the grid cannot land on the opposite one.
        _, rows, columns = np.add(self.grid.shape, 1)
        strides = np.array((rows * columns, columns, 1))
        key = strides @ self.index
        if not len(key):
            return key
        runs = np.cumsum(np.diff(key, prepend=key[0]) > 1)  # Neighbours within a row
        count, links = runs[-1] + 1, []
        for step in NEIGHBOURS[14:] @ strides:
            found = np.searchsorted(key, key + step).clip(max=len(key) - 1)
            pairs = (runs * count + runs[found])[key[found] == key + step]
            links.append(pairs[np.diff(pairs, prepend=-1) != 0])
        ends = np.divmod(np.concatenate(links), count)
        graph = coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
        return connected_components(graph, directed=False)[1][runs]

    def component_ml(self) -> np.ndarray:
        """For each voxel, the volume of its component."""
        return np.bincount(self.labels)[self.labels] * self.grid.voxel_ml

    def without_specks(self, least_ml: float) -> Voxels:
        return self[self.component_ml() >= least_ml - 1e-9]

    def groups(self) -> list[np.ndarray]:
        """The places in `flat` of each component's voxels, the largest component first."""
        order = np.argsort(self.labels, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
        return sorted((group for group in groups if len(group)), key=len, reverse=True)


def box_around(inner: Grid, grid: Grid) -> Box | None:
    """The part of `grid` that holds `inner`, with a margin for interpolation."""
    corners = grid.to_index(inner.corners_lps)
    margin = inner.spacing_mm.max() / grid.spacing_mm + 1
    ends = (corners.min(axis=0) - margin, corners.max(axis=0) + margin + 1)
    start, stop = np.clip(ends, 0, grid.shape).astype(int)
    return tuple(map(slice, start, stop)) if (start < stop).all() else None
