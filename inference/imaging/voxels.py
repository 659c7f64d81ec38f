"""Sets of voxels, held as sorted indices because avid tissue is a few thousandths of a scan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from inference.imaging.volume import Box, Grid, Volume, place

NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
"""The steps from a voxel to its 26 neighbours. The last 13 lead to higher indices."""


@dataclass(frozen=True, eq=False)
class Voxels:
    """A set of a grid's voxels. `|` gives the union of two sets, and `-` their difference."""

    flat: np.ndarray  # Rising indices into the flattened grid
    grid: Grid

    @classmethod
    def at_least(cls, image: Volume, level: float) -> Voxels:
        """Return the voxels of an image whose value is `level` or more."""
        size = image.array[0].size
        found = [np.flatnonzero(plane >= level) + k * size for k, plane in enumerate(image.array)]
        return cls(np.concatenate(found), image.grid)

    @classmethod
    def of_mask(cls, mask: Volume, grid: Grid) -> Voxels:
        """Return the voxels of `grid` whose centres lie in a mask, which may have another grid."""
        placed = place(mask, grid)
        index = np.argwhere(placed.array) + [part.start for part in placed.box]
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
        """Return whether two sets on the same grid hold the same voxels."""
        return np.array_equal(self.flat, other.flat)

    @cached_property
    def index(self) -> tuple[np.ndarray, ...]:
        """The voxels' slices, rows and columns, as three arrays that can index an image."""
        return np.unravel_index(self.flat, self.grid.shape)

    @property
    def volume_ml(self) -> float:
        """The volume of all the voxels together."""
        return len(self) * self.grid.voxel_ml

    def mask(self) -> Volume:
        """Return the voxels as a mask, on the smallest box of the grid that holds them."""
        box = tuple(slice(i.min(), i.max() + 1) if len(i) else slice(0, 1) for i in self.index)
        grid = self.grid.crop(box)
        array = np.zeros(grid.shape, bool)
        array[tuple(i - part.start for i, part in zip(self.index, box, strict=True))] = True
        return Volume(array, grid)

    def shadow(self, axis: int) -> np.ndarray:
        """Return the voxels' projection along an axis, as a 2D mask."""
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
        # Neighbours within a row form a run. The other 12 forward steps link the runs.
        runs = np.cumsum(np.diff(key, prepend=key[0]) > 1)
        count, links = runs[-1] + 1, []
        for step in NEIGHBOURS[14:] @ strides:
            found = np.searchsorted(key, key + step).clip(max=len(key) - 1)
            pairs = (runs * count + runs[found])[key[found] == key + step]
            links.append(pairs[np.diff(pairs, prepend=-1) != 0])
        ends = np.divmod(np.concatenate(links), count)
        graph = coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
        return connected_components(graph, directed=False)[1][runs]

    def component_ml(self) -> np.ndarray:
        """Return, for each voxel, the volume of the connected component that it is in."""
        return np.bincount(self.labels)[self.labels] * self.grid.voxel_ml

    def without_specks(self, least_ml: float) -> Voxels:
        """Return the voxels of the connected components that have at least this volume."""
        return self[self.component_ml() >= least_ml - 1e-9]

    def groups(self) -> list[np.ndarray]:
        """Return each connected component's positions in `flat`, the largest component first."""
        order = np.argsort(self.labels, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
        return sorted((group for group in groups if len(group)), key=len, reverse=True)


def box_around(inner: Grid, grid: Grid) -> Box | None:
    """Return the box of `grid` that holds `inner`, with a margin for interpolation.

    Returns None if the two do not meet.
    """
    corners = grid.to_index(inner.corners_lps)
    margin = inner.spacing_mm.max() / grid.spacing_mm + 1
    ends = (corners.min(axis=0) - margin, corners.max(axis=0) + margin + 1)
    start, stop = np.clip(ends, 0, grid.shape).astype(int)
    return tuple(map(slice, start, stop)) if (start < stop).all() else None
