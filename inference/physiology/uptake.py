"""The avid cells of the survey, divided along their valleys into parts.

An organ and a mass that touch are one component, but seldom one part.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from inference.imaging.voxels import NEIGHBOURS, Voxels
from inference.physiology.coarse_grid import Survey
from inference.physiology.landmarks import Landmarks
from inference.physiology.watershed import watershed

VALLEY = 0.68  # Two summits are one part if the pass between them is this share of the higher.
WAIST = 0.9  # Two bodies are one if their neck has this share of the lesser's thickness.
SOLID_MM = 16.0  # No heart wall, renal pelvis or ureter holds a ball of this radius.
BLUR_MM = 6.5  # How far a scanner spreads an edge
FACES = NEIGHBOURS[np.abs(NEIGHBOURS).sum(axis=1) == 1]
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
            reached, cells = self.neighbours[cells], cells.copy()
            cells[reached] = True
        return cells

    def only(self, cells: np.ndarray) -> Uptake:
        """These cells, as if no others were avid."""
        number = np.cumsum(cells) - 1
        others = self.neighbours[cells]
        neighbours = np.where(cells[others], number[others], number[cells, None])
        kept = {name: getattr(self, name)[cells] for name in ("point", "ml", "suv", "part")}
        return replace(self, neighbours=neighbours, **kept)

    def by_contact(self) -> Uptake:
        """With the parts that touch joined."""
        return replace(self, part=watershed(self.suv, self.neighbours, lambda *_: True))

    def by_shape(self) -> Uptake:
        """Divided at waists and at steps in SUV, which show between two bodies with no valley."""
        step = self.survey.step_mm
        index = tuple(np.rint((self.point - self.point.min(axis=0)) / step).astype(int).T + 1)
        suv = np.zeros([i.max() + 2 for i in index], np.float32)
        suv[index] = self.suv
        level = suv > VALLEY * ndimage.maximum_filter(suv, 5)
        inward = ndimage.distance_transform_edt(level, step)
        outward = ndimage.distance_transform_edt(~level, step)
        depth = ndimage.gaussian_filter(inward, 0.7)[index] - outward[index]
        part = watershed(depth, self.neighbours, lambda col, lower, _: col >= WAIST * lower - 0.5)
        return replace(self, part=part)

    def balls(self, among: np.ndarray, radius_mm: float) -> np.ndarray:
        """Those cells that have uptake like their own all around them, so far out."""
        floor = np.maximum(0.6 * self.suv, 3.5)
        left = np.flatnonzero(among & (self.suv >= floor))
        gaps = np.zeros(len(self.suv), int)
        for way in DIRECTIONS:
            gaps[left] += self.survey.between(self.point[left] + radius_mm * way) < floor[left]
            left = left[gaps[left] <= 1]
            if not len(left):
                break
        centres = np.zeros(len(self.suv), bool)
        centres[left] = True
        return centres

    def around(self, centres: np.ndarray, reach_mm: float, among: np.ndarray) -> np.ndarray:
        """Those of `among` that lie within reach of one of the centres."""
        near = np.zeros(len(self.suv), bool)
        if centres.any():
            tree = KDTree(self.point[centres])
            near[among] = tree.query(self.point[among], distance_upper_bound=reach_mm)[0] < np.inf
        return near

    def lumps(
        self, among: np.ndarray, radius_mm: float, least_suv: float, organ_suv: float
    ) -> np.ndarray:
        """The bright balls in an organ, each with as much of its rim as outshines the organ."""
        centres = self.balls(among & (self.suv > least_suv), radius_mm)
        rim = self.around(centres, radius_mm + 2 * BLUR_MM, among & (self.suv > 1.3 * organ_suv))
        return rim | self.around(centres, radius_mm + BLUR_MM, among)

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
        return self.balls(self.suv > 0, SOLID_MM)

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
    def spans_mm(self) -> np.ndarray:
        """The part's extent, with a row for each axis."""
        return np.array([self.span_mm(self.suv > 0, axis) for axis in range(3)])

    @cached_property
    def is_ragged(self) -> np.ndarray:
        return self.part_ml * 1000 < 0.2 * self.spans_mm.prod(axis=0)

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
    faces = FACES * survey.step_mm
    suv = 0.6 * survey.at(point) + 0.4 * survey.at(point[:, None] + faces).mean(axis=1)
    ml = counts * avid.grid.voxel_ml
    part = watershed(suv, neighbours, lambda col, _, higher: col >= VALLEY * higher)
    return Uptake(survey, marks, point, ml, suv, neighbours, part), cell_of
