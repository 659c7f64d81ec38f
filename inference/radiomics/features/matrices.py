"""Counts the texture matrices of IBSI (Zwanenburg 2020, doi 10.1148/radiol.2020191145).

The loops see a lesion as a flat array of grey levels from 1, with 0 outside it and all around it.
`voxels` are the lesion's places in that array, and a step leads to a neighbour.
"""

from __future__ import annotations

from functools import cached_property
from itertools import product

import numpy as np

from inference.radiomics.features.jit import compiled

DIRECTIONS = np.array([d for d in product((-1, 0, 1), repeat=3) if d > (0, 0, 0)])
"""The 13 directions to a voxel's 26 neighbours, without their opposites."""


class Neighbourhood:
    """The voxels of a lesion, and the steps between neighbours. All its bands share them."""

    def __init__(self, inside: np.ndarray, in_plane: bool) -> None:
        self.padded = np.zeros(np.add(inside.shape, 2), bool)
        self.padded[1:-1, 1:-1, 1:-1] = inside
        self.voxels = np.flatnonzero(self.padded)
        self.directions = DIRECTIONS[DIRECTIONS[:, 0] == 0] if in_plane else DIRECTIONS
        steps = self.directions @ self.padded.strides
        flat = self.padded.ravel()
        self.has_pairs = np.array([(flat[step:] & flat[:-step]).any() for step in steps])
        self.all_steps = steps
        self.steps = steps[self.has_pairs]

    @cached_property
    def run_steps(self) -> np.ndarray:
        """The steps along which runs are counted.

        As in PyRadiomics, those are the directions in which some line meets the lesion twice.
        """
        is_used = self.has_pairs.copy()
        for i in np.flatnonzero(~is_used):
            direction = self.directions[i]
            axis = np.flatnonzero(direction)[0]
            places = np.array(np.unravel_index(self.voxels, self.padded.shape)).T
            feet = places - places[:, [axis]] * direction
            lines = feet @ (3 * max(self.padded.shape)) ** np.arange(3)
            is_used[i] = (np.diff(np.sort(lines)) == 0).any()
        return self.all_steps[is_used]


class GreyLevels:
    """A lesion's grey levels in one band. Each of its matrices has a row for each level from 1."""

    def __init__(self, neighbourhood: Neighbourhood, levels: np.ndarray) -> None:
        self.neighbourhood = neighbourhood
        self.histogram = np.bincount(levels)[1:]
        self.image = np.zeros(neighbourhood.padded.size, np.uint16)
        self.image[neighbourhood.voxels] = levels

    def cooccurrences(self) -> np.ndarray:
        """Return the symmetric counts of neighbouring levels (GLCM): direction × level × level."""
        size = len(self.histogram) + 1
        counts = np.zeros((len(self.neighbourhood.steps), size, size), np.int32)
        _count_pairs(self.image, self.neighbourhood.voxels, self.neighbourhood.steps, counts)
        counts = counts[:, 1:, 1:]
        return counts + counts.transpose(0, 2, 1)

    def runs(self) -> np.ndarray:
        """Return the counts of runs (GLRLM): direction × level × length, with lengths from 1."""
        steps = self.neighbourhood.run_steps
        shape = (len(steps), len(self.histogram) + 1, max(self.neighbourhood.padded.shape))
        reached = np.zeros(shape, np.int32)
        lengths = np.zeros_like(self.image)
        longest = _count_runs(self.image, self.neighbourhood.voxels, steps, lengths, reached)
        return reached[:, 1:, 1 : longest + 1] - reached[:, 1:, 2 : longest + 2]

    def zones(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts of zones (GLSZM) as level × size, and the size of each column."""
        voxels, steps = self.neighbourhood.voxels, self.neighbourhood.steps
        queue, levels, sizes = np.empty((3, len(voxels)), np.int64)
        found = _find_zones(self.image.copy(), voxels, np.r_[steps, -steps], queue, levels, sizes)
        levels, sizes = levels[:found], sizes[:found]
        occurs = np.bincount(sizes) > 0
        distinct = np.flatnonzero(occurs)
        cells = (levels - 1) * len(distinct) + (occurs.cumsum() - 1)[sizes]
        counts = np.bincount(cells, minlength=len(self.histogram) * len(distinct))
        return counts.reshape(-1, len(distinct)), distinct

    @property
    def dependences(self) -> np.ndarray:
        """The counts of voxels (GLDM): level × the number of equal neighbours, from 0."""
        return self._neighbour_counts[0][1:]

    @property
    def differences(self) -> np.ndarray:
        """For each level, the summed distance of its voxels from their neighbours' mean (NGTDM)."""
        return self._neighbour_counts[1][1:]

    @cached_property
    def _neighbour_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The dependences and the differences, which one pass over the voxels counts."""
        size = len(self.histogram) + 1
        dependences, differences = np.zeros((size, 27), np.int32), np.zeros(size)
        voxels, steps = self.neighbourhood.voxels, self.neighbourhood.steps
        _count_neighbours(self.image, voxels, steps, dependences, differences)
        return dependences, differences


# Unsigned indices spare the loops below numba's test for an index from the end.


@compiled
def _count_pairs(
    image: np.ndarray, voxels: np.ndarray, steps: np.ndarray, counts: np.ndarray
) -> None:
    """Add each voxel's level and that of its neighbour in each direction to `counts`."""
    for voxel in voxels:
        level = image[np.uintp(voxel)]
        for direction in range(len(steps)):
            counts[direction, level, image[np.uintp(voxel + steps[direction])]] += 1


@compiled
def _count_runs(
    image: np.ndarray,
    voxels: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    reached: np.ndarray,
) -> int:
    """Count in `reached` the runs that reach each length, and return the longest run's length.

    Counting so, and not by where runs end, takes no branch. `lengths` is scratch space.
    """
    longest = 1
    for direction in range(len(steps)):
        step, counts = steps[direction], reached[direction]
        for voxel in voxels:
            here, before = np.uintp(voxel), np.uintp(voxel - step)
            level = image[here]
            length = (image[before] == level) * np.intp(lengths[before]) + 1
            lengths[here] = length
            counts[level, np.uintp(length)] += 1
            longest = max(longest, length)
    return longest


@compiled
def _find_zones(
    image: np.ndarray,
    voxels: np.ndarray,
    steps: np.ndarray,
    queue: np.ndarray,
    levels: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Flood and erase each zone in turn, note its level and size, and return their number."""
    found = 0
    for seed in voxels:
        level = image[seed]
        if level == 0:
            continue
        image[seed] = 0
        queue[0] = seed
        done, size = 0, 1
        while done < size:
            voxel = queue[done]
            done += 1
            for step in steps:
                if image[np.uintp(voxel + step)] == level:
                    image[np.uintp(voxel + step)] = 0
                    queue[size] = voxel + step
                    size += 1
        levels[found], sizes[found] = level, size
        found += 1
    return found


@compiled
def _count_neighbours(
    image: np.ndarray,
    voxels: np.ndarray,
    steps: np.ndarray,
    dependences: np.ndarray,
    differences: np.ndarray,
) -> None:
    """Add each voxel to `dependences` and `differences`, by its neighbours' levels."""
    for voxel in voxels:
        level = image[np.uintp(voxel)]
        equal = present = total = np.intp(0)
        for step in steps:
            ahead, behind = image[np.uintp(voxel + step)], image[np.uintp(voxel - step)]
            equal += (ahead == level) + (behind == level)
            present += (ahead > 0) + (behind > 0)
            total += np.intp(ahead) + np.intp(behind)
        dependences[level, equal] += 1
        if present:
            differences[level] += abs(level - total / present)
