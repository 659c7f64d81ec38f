"""The avid cells of the survey, divided along their valleys into parts.

An organ and a mass that touch are one component, but seldom one part.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from inference.lymphoma.landmarks import Landmarks
from inference.lymphoma.survey import Survey
from inference.lymphoma.voxels import NEIGHBOURS, Voxels

VALLEY = 0.68  # Two summits are one part if the pass between them is this share of the higher.
SOLID_MM = 15.0  # No heart wall, renal pelvis or ureter holds a ball of this radius.
DIRECTIONS = NEIGHBOURS / np.linalg.norm(NEIGHBOURS, axis=1, keepdims=True)


@dataclass(frozen=True)
class Uptake:
    """Each array has a value for each avid cell."""

    survey: Survey
    marks: Landmarks
    point: np.ndarray
    ml: np.ndarray  # Of the avid voxels in it
    suv: np.ndarray
    neighbours: np.ndarray  # 26 for each; a cell stands in for those that are not avid.
    part: np.ndarray

    def total(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """The integral of `values` over each cell's part, in mL."""
        return np.bincount(self.part, self.ml * values)[self.part]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over each cell's part; of a mask, that is the share of the part which it holds."""
        return self.total(values) / self.part_ml

    def highest(self, values: np.ndarray) -> np.ndarray:
        most = np.full(self.part.max() + 1, -np.inf)
        np.maximum.at(most, self.part, values.astype(float))
        return most[self.part]

    def grown(self, cells: np.ndarray, steps: int = 1) -> np.ndarray:
        for _ in range(steps):
            cells = cells | cells[self.neighbours].any(axis=1)
        return cells

    @cached_property
    def part_ml(self) -> np.ndarray:
        return self.total()

    @cached_property
    def peak(self) -> np.ndarray:
        return self.highest(self.suv)

    @cached_property
    def centre(self) -> np.ndarray:
        return np.stack([self.mean(coordinate) for coordinate in self.point.T], axis=1)

    @cached_property
    def place(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the part's centre, as `Landmarks.place` gives it."""
        return self.marks.place(self.centre)

    @cached_property
    def is_solid(self) -> np.ndarray:
        """The cell has uptake like its own all around it."""
        floor = np.maximum(0.6 * self.suv, 3.5)
        around = sum(self.survey.at(self.point + SOLID_MM * way) >= floor for way in DIRECTIONS)
        return (np.asarray(around) >= 25) & (self.suv >= floor)

    @cached_property
    def is_bulky(self) -> np.ndarray:
        return self.total(self.is_solid) >= 0.5

    @cached_property
    def is_round(self) -> np.ndarray:
        """The part is gathered almost as closely as a ball of its volume, as a node is."""
        radius_mm = np.cbrt(self.part_ml * 750 / np.pi)
        spread_mm2 = self.mean(((self.point - self.centre) ** 2).sum(axis=1))
        return spread_mm2 < 1.25 * 0.6 * radius_mm**2

    @cached_property
    def is_flank(self) -> np.ndarray:
        """The part leans on a much hotter one, of which it may be the rim."""
        return self.highest(self.peak[self.neighbours].max(axis=1)) > np.maximum(1.5 * self.peak, 8)

    @cached_property
    def calibre_mm(self) -> np.ndarray:
        """The part's diameter at half its peak, were it an upright tube."""
        core = self.suv >= 0.5 * self.peak
        area_mm2 = self.count(core) * self.survey.cell_ml * 1000 / self.span_mm(core)
        return 2 * np.sqrt(area_mm2 / np.pi)

    def count(self, cells: np.ndarray) -> np.ndarray:
        return np.bincount(self.part, cells)[self.part]

    def span_mm(self, cells: np.ndarray, axis: int = 0) -> np.ndarray:
        """How far those of each part's cells reach along an axis."""
        along = self.point[:, axis]
        ends = [self.highest(np.where(cells, sign * along, -np.inf)) for sign in (1, -1)]
        return ends[0] + ends[1] + self.survey.step_mm[axis]


def divide(avid: Voxels, survey: Survey, marks: Landmarks) -> tuple[Uptake, np.ndarray]:
    """The uptake, and for each avid voxel the number of its cell."""
    flat, cell_of, counts = np.unique(
        survey.cells_of(avid), return_inverse=True, return_counts=True
    )
    index = np.stack(np.unravel_index(flat, survey.suv.shape), axis=1)
    point, own = index * survey.step_mm, np.arange(len(flat), dtype=np.int32)
    number = np.full(np.add(survey.suv.shape, 2), -1, np.int32)
    number[tuple(index.T + 1)] = own
    neighbours = np.stack([number[tuple((index + step).T + 1)] for step in NEIGHBOURS], axis=1)
    neighbours = np.where(neighbours < 0, own[:, None], neighbours)
    faces = NEIGHBOURS[np.abs(NEIGHBOURS).sum(axis=1) == 1] * survey.step_mm
    suv = 0.6 * survey.at(point) + 0.4 * survey.at(point[:, None] + faces).mean(axis=1)
    ml = counts * avid.grid.voxel_ml
    return Uptake(survey, marks, point, ml, suv, neighbours, _parts(suv, neighbours)), cell_of


def _parts(suv: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """A watershed: each cell climbs to a summit, and summits with no valley between them join."""
    own = np.arange(len(suv))
    rise = (suv[neighbours] - suv[:, None]) / np.linalg.norm(NEIGHBOURS, axis=1)
    summit = np.where(rise.max(axis=1) > 0, neighbours[own, rise.argmax(axis=1)], own)
    while (summit[summit] != summit).any():
        summit = summit[summit]
    summits, basin = np.unique(summit, return_inverse=True)

    cell, way = np.nonzero(basin[neighbours] > basin[:, None])
    other = neighbours[cell, way]
    passes = np.minimum(suv[cell], suv[other])
    order = np.argsort(-passes, kind="stable")
    _, firsts = np.unique((basin[cell] * len(summits) + basin[other])[order], return_index=True)
    best = order[np.sort(firsts)]

    peaks, sets = suv[summits].tolist(), DisjointSet(range(len(summits)))
    for a, b, height in zip(
        basin[cell[best]].tolist(), basin[other[best]].tolist(), passes[best].tolist(), strict=True
    ):
        peak = max(peaks[sets[a]], peaks[sets[b]])
        if height >= VALLEY * peak:
            sets.merge(a, b)
            peaks[sets[a]] = peak
    return np.unique([sets[a] for a in range(len(summits))], return_inverse=True)[1][basin]
