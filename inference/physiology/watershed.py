"""Divides a set of voxels along the valleys of their uptake."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from inference.imaging.voxels import NEIGHBOURS


def watershed(
    relief: np.ndarray, neighbours: np.ndarray, is_one: Callable[[float, float, float], bool]
) -> np.ndarray:
    """Return the number of each voxel's basin, in which all voxels climb to one summit.

    `neighbours` has 26 numbers for each voxel, which stands in for those that it lacks. Two basins
    are joined where `is_one(pass, lower summit, higher summit)`.
    """
    own = np.arange(len(relief))
    rise = (relief[neighbours] - relief[:, None]) / np.linalg.norm(NEIGHBOURS, axis=1)
    summit = np.where(rise.max(axis=1) > 0, neighbours[own, rise.argmax(axis=1)], own)
    while (summit[summit] != summit).any():
        summit = summit[summit]
    summits, basin = np.unique(summit, return_inverse=True)

    voxel, way = np.nonzero(basin[neighbours] > basin[:, None])
    other = neighbours[voxel, way]
    passes = np.minimum(relief[voxel], relief[other])
    order = np.argsort(-passes, kind="stable")
    _, firsts = np.unique((basin[voxel] * len(summits) + basin[other])[order], return_index=True)
    best = order[np.sort(firsts)]

    peaks, sets = relief[summits].tolist(), DisjointSet(range(len(summits)))
    for a, b, height in zip(
        basin[voxel[best]].tolist(), basin[other[best]].tolist(), passes[best].tolist(), strict=True
    ):
        lower, peak = sorted((peaks[sets[a]], peaks[sets[b]]))
        if is_one(height, lower, peak):
            sets.merge(a, b)
            peaks[sets[a]] = peak
    return np.unique([sets[a] for a in range(len(summits))], return_inverse=True)[1][basin]
