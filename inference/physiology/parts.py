"""The avid voxels of the coarse scan, divided along their valleys into parts.

An organ and a mass that touch are one component, but seldom one part.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from inference.imaging.voxels import NEIGHBOURS
from inference.physiology.labels import Organ
from inference.physiology.landmarks import Landmarks
from inference.physiology.places import BodyPlace
from inference.physiology.watershed import watershed

# These describe shapes. They are round values set by eye, not fitted.
VALLEY = 0.68  # Two summits are one part if the pass between them is this share of the higher.
WAIST = 0.9  # Two bodies are one if their neck has this share of the lesser's thickness.
END_SLICES_MM = 8.0  # The scanner sees so little here that noise alone can pass the threshold.
SOLID_MM = 16.0  # No heart wall, loop of bowel, tonsil or ureter holds a ball of this radius.
SOLID_SHARE = 0.5  # A ball is solid if its surface has this share of its centre's uptake.
MOST_GAPS = 3  # Of 26 directions, since no voxel lies at the very centre of a ball
BLUR_MM = 10.0  # Blur keeps a bright mass above the threshold so far beyond its edge.

FACES = NEIGHBOURS[np.abs(NEIGHBOURS).sum(axis=1) == 1]
DIRECTIONS = NEIGHBOURS / np.linalg.norm(NEIGHBOURS, axis=1, keepdims=True)


@dataclass(frozen=True)
class AvidParts:
    """Each array has a value for each avid coarse voxel. A part's voxels all hold its value."""

    marks: Landmarks
    threshold: float  # The lowest SUV that is avid
    liver_suv: float  # 0 if the scan shows no liver
    point: np.ndarray
    ml: np.ndarray  # Of the scan's own avid voxels in it
    suv: np.ndarray
    neighbours: np.ndarray  # 26 for each. A voxel stands in for those that are not avid.
    part: np.ndarray

    @classmethod
    def of(
        cls, index: np.ndarray, ml: np.ndarray, marks: Landmarks, threshold: float, liver_suv: float
    ) -> AvidParts:
        """Divide the coarse voxels in the rows of `index`."""
        scan, own = marks.organs.scan, np.arange(len(index), dtype=np.int32)
        number = np.full(np.add(scan.suv.shape, 2), -1, np.int32)
        number[tuple(index.T + 1)] = own
        steps = NEIGHBOURS @ number.strides // number.itemsize
        neighbours = number.take(
            np.ravel_multi_index(tuple(index.T + 1), number.shape)[:, None] + steps
        )
        neighbours = np.where(neighbours < 0, own[:, None], neighbours)
        # A little smoothing keeps noise from making summits.
        beside = np.ravel_multi_index(
            tuple((index[:, None] + FACES).T), scan.suv.shape, mode="clip"
        )
        suv = 0.7 * scan.suv[tuple(index.T)] + 0.3 * scan.suv.take(beside).mean(axis=0)
        part = watershed(suv, neighbours, lambda pass_, _, higher: pass_ >= VALLEY * higher)
        return cls(marks, threshold, liver_suv, index * scan.step_mm, ml, suv, neighbours, part)

    def only(self, voxels: np.ndarray) -> AvidParts:
        """Return these voxels, of which there must be some, as if no others were avid."""
        number, others = np.cumsum(voxels) - 1, self.neighbours[voxels]
        neighbours = np.where(voxels[others], number[others], number[voxels, None])
        kept = {name: getattr(self, name)[voxels] for name in ("point", "ml", "suv", "part")}
        return replace(self, neighbours=neighbours, **kept)

    def by_contact(self) -> AvidParts:
        """Return the same voxels, with the parts that touch joined."""
        return replace(self, part=watershed(self.suv, self.neighbours, lambda *_: True))

    def by_shape(self) -> AvidParts:
        """Return the same voxels divided at waists and at steps in SUV, which need no valley."""
        step = self.marks.organs.scan.step_mm
        index = tuple(np.rint((self.point - self.point.min(axis=0)) / step).astype(int).T + 1)
        suv = np.zeros([i.max() + 2 for i in index], np.float32)
        suv[index] = self.suv
        is_level = suv > VALLEY * ndimage.maximum_filter(suv, 5)
        inward, outward = (ndimage.distance_transform_edt(x, step) for x in (is_level, ~is_level))
        depth = ndimage.gaussian_filter(inward, 0.6)[index] - outward[index]
        part = watershed(
            depth, self.neighbours, lambda pass_, lower, _: pass_ >= WAIST * lower - 0.5
        )
        return replace(self, part=part)

    def total(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the integral of `values` over each part, in mL."""
        return np.bincount(self.part, self.ml * values)[self.part]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean over each part: for a mask, the share of the part that it holds."""
        return self.total(values) / self.part_ml

    def highest(self, values: np.ndarray) -> np.ndarray:
        most = np.full(self.part.max() + 1, -np.inf)
        np.maximum.at(most, self.part, values.astype(float))
        return most[self.part]

    def near(self, organ: Organ, reach_mm: float) -> np.ndarray:
        """Return which voxels lie within reach of where the network sees an organ."""
        return self._within(
            self.marks.organs.points(organ), reach_mm, np.ones_like(self.part, bool)
        )

    def balls(self, among: np.ndarray, least_suv: float, radius_mm: float = SOLID_MM) -> np.ndarray:
        """Return those of these voxels that lie in a solid ball this bright, as a mass's do."""
        least = np.maximum(SOLID_SHARE * self.suv, least_suv)
        centres, scan = np.flatnonzero(among & (self.suv >= least_suv)), self.marks.organs.scan
        gaps = np.zeros(len(least), int)
        for way in DIRECTIONS:
            gaps[centres] += scan.at(self.point[centres] + radius_mm * way) < least[centres]
            centres = centres[gaps[centres] <= MOST_GAPS]
        return self._within(self.point[centres], radius_mm + BLUR_MM, among)

    def _within(self, points: np.ndarray, reach_mm: float, among: np.ndarray) -> np.ndarray:
        """Return those of `among` that lie within reach of one of the points."""
        near = np.zeros_like(among)
        if len(points):
            distances, _ = KDTree(points).query(self.point[among], distance_upper_bound=reach_mm)
            near[among] = distances < np.inf
        return near

    @cached_property
    def is_in_end_slices(self) -> np.ndarray:
        height = self.point[:, 0]
        return np.minimum(height, self.marks.organs.scan.top - height) < END_SLICES_MM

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
    def place(self) -> BodyPlace:
        """The place of each part's centre."""
        return self.marks.place(self.centre)

    @cached_property
    def is_core(self) -> np.ndarray:
        """Whether a voxel has half its part's peak. Blur spreads a hot body beyond these."""
        return self.suv >= self.peak / 2

    @cached_property
    def core_ml(self) -> np.ndarray:
        return (
            np.bincount(self.part, self.is_core)[self.part] * self.marks.organs.scan.grid.voxel_ml
        )

    @cached_property
    def core_heights(self) -> tuple[np.ndarray, np.ndarray]:
        """The heights of the lowest and of the highest voxel of each part's core."""
        height = self.point[:, 0]
        low, high = (self.highest(np.where(self.is_core, x, -np.inf)) for x in (-height, height))
        return -low, high

    @cached_property
    def core_width_mm(self) -> np.ndarray:
        """The diameter of each part's core, were it an upright tube."""
        return 2 * np.sqrt(self.core_ml * 1000 / self.core_length_mm / np.pi)

    @cached_property
    def core_length_mm(self) -> np.ndarray:
        low, high = self.core_heights
        return high - low + self.marks.organs.scan.step_mm[0]
