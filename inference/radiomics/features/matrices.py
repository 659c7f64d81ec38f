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


class Neighbourhood:
    """Which voxels of a lesion are neighbours. All of its bands share this."""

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
        """PyRadiomics counts runs in each direction in which some line meets the lesion twice."""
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
    """One band of a lesion, discretised. Each matrix has a row for each level from 1."""

    def __init__(self, lattice: Neighbourhood, levels: np.ndarray) -> None:
        self.lattice = lattice
        self.histogram = np.bincount(levels)[1:]
        self.image = np.zeros(lattice.padded.size, np.uint16)
        self.image[lattice.voxels] = levels

    def cooccurrences(self) -> np.ndarray:
        """Direction × level × level, symmetric."""
        size = len(self.histogram) + 1
        counts = np.zeros((len(self.lattice.steps), size, size), np.int32)
        _count_pairs(self.image, self.lattice.voxels, self.lattice.steps, counts)
        counts = counts[:, 1:, 1:]
        return counts + counts.transpose(0, 2, 1)

    def runs(self) -> np.ndarray:
        """Direction × level × length, from 1."""
        steps = self.lattice.run_steps
        shape = (len(steps), len(self.histogram) + 1, max(self.lattice.padded.shape))
        reached = np.zeros(shape, np.int32)
        lengths = np.zeros_like(self.image)
        longest = _count_runs(self.image, self.lattice.voxels, steps, lengths, reached)
        return reached[:, 1:, 1 : longest + 1] - reached[:, 1:, 2 : longest + 2]

    def zones(self) -> tuple[np.ndarray, np.ndarray]:
        """Level × size, and the sizes that occur."""
        voxels, steps = self.lattice.voxels, self.lattice.steps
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
        """Level × the number of equal neighbours, from 0."""
        return self._neighbourhoods[0][1:]

    @property
    def differences(self) -> np.ndarray:
        """For each level, the summed distance of its voxels from their neighbours' mean."""
        return self._neighbourhoods[1][1:]

    @cached_property
    def _neighbourhoods(self) -> tuple[np.ndarray, np.ndarray]:
        size = len(self.histogram) + 1
        dependences, differences = np.zeros((size, 27), np.int32), np.zeros(size)
        lattice = self.lattice
        _count_neighbours(self.image, lattice.voxels, lattice.steps, dependences, differences)
        return dependences, differences


# Unsigned indices spare the loops below numba's test for an index from the end.


@compiled
def _count_pairs(
    image: np.ndarray, voxels: np.ndarray, steps: np.ndarray, counts: np.ndarray
) -> None:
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
    """Counts the runs that reach each length, which takes no branch. Returns the longest."""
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
    """Floods and erases each zone in turn, noting its level and size. Returns their number."""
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
