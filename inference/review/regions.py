"""Finds the uptake that a reader means by a click: grown to a level, or parted from an organ."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from inference.errors import InputError
from inference.imaging.volume import Grid, Volume
from inference.imaging.voxels import NEIGHBOURS, Voxels

REACH_MM = 6.0  # A click may miss what it means by this much.
MOST_GROWN_ML = 3000  # More than this has run into the liver, the muscles or the whole body.
_FIRST_SEARCH_MM = 60.0
_SHALLOWEST_VALLEY = 0.9  # A dip to more than this share of the lower summit may be noise.


def voxel_at(grid: Grid, point_lps: ArrayLike) -> Voxels:
    """Return the voxel that holds a point. Raises `InputError` if it lies beyond the grid."""
    if not grid.contains(point_lps):
        raise InputError("That place lies outside the scan.")
    index = np.rint(grid.to_index(point_lps)).astype(int).clip(0, np.subtract(grid.shape, 1))
    return Voxels(np.ravel_multi_index(tuple(index[:, None]), grid.shape), grid)


def nearest(voxels: Voxels, point_lps: ArrayLike) -> Voxels:
    """Return the one of some voxels that a click on a point means, or none if all are too far."""
    near = voxels & voxel_at(voxels.grid, point_lps).dilated(REACH_MM)
    offsets = voxels.grid.to_patient(np.transpose(near.index)) - np.asarray(point_lps)
    return near[np.linalg.norm(offsets, axis=1).argsort()[:1]]


def summit(pet: Volume, start: Voxels, barred: Voxels) -> Voxels:
    """Return the voxel at which a climb from `start`, around any `barred` voxels, ends."""
    last = np.subtract(pet.grid.shape, 1)
    while True:
        index = (np.transpose(start.index) + NEIGHBOURS).clip(0, last)
        around = Voxels(np.unique(np.ravel_multi_index(tuple(index.T), pet.grid.shape)), pet.grid)
        suv = pet.array[(around := around - barred).index]
        if not len(around) or suv.max() <= pet.array[start.index][0]:
            return start
        start = around[suv.argmax(keepdims=True)]


def grown(pet: Volume, seed: Voxels, level: float, barred: Voxels) -> Voxels:
    """Return the voxels of `level` or more that are connected to a seed, apart from `barred` ones.

    Raises `InputError` if they are implausibly many.
    """
    grid, search_mm = pet.grid, _FIRST_SEARCH_MM
    while True:
        box, is_seed = seed.boxed(np.ceil(search_mm / grid.spacing_mm).astype(int))
        start, size = np.array([part.start for part in box]), np.array(is_seed.shape)
        is_avid = pet.array[box] >= level
        index = np.transpose(barred.index) - start
        is_avid[tuple(index[((index >= 0) & (index < size)).all(axis=1)].T)] = False
        labels, _ = ndimage.label(is_avid | is_seed, np.ones((3, 3, 3)))
        index = np.argwhere(labels == labels[is_seed][0])
        if len(index) * grid.voxel_ml > MOST_GROWN_ML:
            raise InputError(
                f"At SUV {level:.1f} this grows to more than {MOST_GROWN_ML} mL. Take a higher "
                "level."
            )
        is_cut_below = (index.min(axis=0) == 0) & (start > 0)
        is_cut_above = (index.max(axis=0) == size - 1) & (start + size < grid.shape)
        if not (is_cut_below | is_cut_above).any():
            return Voxels(np.ravel_multi_index(tuple((index + start).T), grid.shape), grid)
        search_mm *= 2


def side_of_first(pet: Volume, region: Voxels, first: Voxels, second: Voxels) -> Voxels:
    """Part a connected region between two of its voxels, and return the side of the first.

    The cut follows the valley of uptake between them: it is the watershed cut, which a maximum
    spanning forest gives (Cousty 2009, doi 10.1109/TPAMI.2008.173). Where one is only a shoulder
    of the other, it lies half-way between the two.
    """
    suv, count = pet.array[region.index].astype(float), len(region)
    here, there = _neighbouring_pairs(region)
    seeds = region.flat.searchsorted([first.flat[0], second.flat[0]])
    # The cheapest link joins the two seeds, so that the tree has no other path between them.
    others = ~(np.isin(here, seeds) & np.isin(there, seeds))
    costs = np.r_[2 + 2 * suv.max() - suv[here[others]] - suv[there[others]], 1]
    ends = np.r_[here[others], seeds[0]], np.r_[there[others], seeds[1]]
    forest = minimum_spanning_tree(coo_array((costs, np.array(ends, np.int32)), (count, count)))
    forest.data[forest.data == 1] = 0
    forest.eliminate_zeros()
    labels = connected_components(forest, directed=False)[1]
    is_first = labels == labels[seeds[0]]

    valley = np.minimum(suv[here], suv[there])[is_first[here] != is_first[there]].max(initial=0)
    if valley > _SHALLOWEST_VALLEY * min(suv[is_first].max(), suv[~is_first].max()):
        points = region.grid.to_patient(np.transpose(region.index))
        to_first, to_second = (np.linalg.norm(points - points[one], axis=1) for one in seeds)
        is_first = to_first < to_second
    return region[is_first]


def _neighbouring_pairs(region: Voxels) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in a region of both voxels of each pair that touch."""
    # With a margin, a step off one edge of the grid cannot land on the opposite one.
    _, rows, columns = np.add(region.grid.shape, 1)
    strides = np.array((rows * columns, columns, 1))
    key = strides @ region.index
    wanted = key + (NEIGHBOURS[13:] @ strides)[:, None]
    found = key.searchsorted(wanted).clip(max=len(key) - 1)
    is_there = key[found] == wanted
    return np.nonzero(is_there)[1], found[is_there]
