"""Names the site of a lesion, and says on which side of the diaphragm it lies.

The organs' masks have 12 mm voxels, and no vessel or bone is seen. So a site is a region and never
a numbered nodal station, and a place at the edge of a region gets only its part of the body.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from scipy.spatial import KDTree

from inference.imaging.voxels import Voxels
from inference.physiology.labels import Organ
from inference.physiology.landmarks import LEAST_ORGAN_ML, Landmarks
from inference.physiology.places import usual_place

Span = tuple[float, float]
ANY: Span = (-inf, inf)

MOST_POINTS = 300  # So many of a lesion's voxels stand for all.
MIDLINE_MM = 20.0  # A lesion whose centre is nearer to the midline than this has no side.
WITHIN_ORGAN = 0.9  # The share of a lesion that must lie in an organ's mask to be named after it
LONGEST_MM = 250.0  # A longer lesion is named by the parts of the body at its ends.
# The diaphragm's level runs from the liver's dome down to the recesses behind. Within these
# heights, a point's side is that of the organ which is clearly the nearest.
DIAPHRAGM_MM: Span = (-95.0, 25.0)
CLEARLY_NEARER_MM = 20.0
LEAST_SHARE = 0.25  # So much of a lesion must lie on a side of the diaphragm to count for it.

ARM_OR_WALL, HILUM = "arm or body wall", "hilar region"


@dataclass(frozen=True)
class Site:
    """Where a lesion lies. It is on neither side of the diaphragm if that cannot be told."""

    region: str = ""  # Empty if no landmark tells
    side: str = ""  # "left" or "right", unless it lies in the midline or in an unpaired organ
    is_above_diaphragm: bool = False
    is_below_diaphragm: bool = False

    @property
    def name(self) -> str:
        """The side and the region, such as "left axilla"."""
        return f"{self.side} {self.region}".strip()


@dataclass(frozen=True)
class _Region:
    """A box in the body of an average adult."""

    name: str
    up_mm: Span  # The bladder's floor is at -371, the dome at 0, and the lungs' apex at 163.
    out_mm: Span = ANY  # From the midline
    depth: Span = ANY  # From 0 at the front to 1 at the back
    has_side: bool = True

    def holds(self, up_mm: float, out_mm: float, depth: float) -> bool:
        """Return whether a place lies in the box."""
        spans = zip((self.up_mm, self.out_mm, self.depth), (up_mm, out_mm, depth), strict=True)
        return all(low <= value < high for (low, high), value in spans)


# The limits are round values from ordinary anatomy, narrowed on painted patients until they were
# seldom wrong (`benchmarks/lesion_sites.py`). The first region that holds a place names it.
_REGIONS = (
    _Region("arm", (215, inf), (110, inf)),
    _Region("shoulder", (135, 215), (115, inf)),
    _Region(ARM_OR_WALL, (-370, 135), (165, inf)),
    _Region("supraclavicular region", (145, 200), (30, 110), (0, 0.55)),
    _Region("lower neck", (150, 200), (0, 30), (0, 0.5)),
    _Region("axilla", (75, 135), (105, 165), (0.2, 0.6)),
    _Region(HILUM, (25, 90), (38, 65), (0.38, 0.62)),
    _Region("mediastinum", (35, 135), (0, 28), (0.1, 0.52), has_side=False),
    _Region("para-aortic region", (-220, -85), (0, 35), (0.42, 0.56), has_side=False),
    _Region("iliac region", (-340, -245), (40, 80), (0.3, 0.65)),
    _Region("groin", (-430, -365), (50, 110), (-inf, 0.3)),
)
_PARTS = (
    _Region("head", (289, inf)),
    _Region("neck", (155, 289)),
    _Region("chest", (-15, 155)),
    _Region("abdomen", (-250, -15)),
    _Region("pelvis", (-440, -250)),
    _Region("leg", (-inf, -440)),
)
_ORGANS = {Organ.LIVER: "liver", Organ.SPLEEN: "spleen", Organ.LUNGS: "lung"}
_CHEST_ORGANS = (Organ.LUNGS, Organ.HEART)
_BELLY_ORGANS = (Organ.LIVER, Organ.SPLEEN, Organ.KIDNEYS)


@dataclass(frozen=True)
class SiteNamer:
    """Gives the sites of lesions in one scan."""

    marks: Landmarks

    def __call__(self, voxels: Voxels) -> Site:
        """Return the site of some voxels, of which there is at least one."""
        if self.marks.dome is None:
            return Site()
        index = np.transpose(voxels.index)[:: len(voxels) // MOST_POINTS + 1]
        points_lps = voxels.grid.to_patient(index)
        points = self.marks.organs.scan.to_point(points_lps)
        (up_mm,), (depth,), (left_mm,) = self.marks.place(points.mean(axis=0, keepdims=True))
        side = "" if abs(left_mm) < MIDLINE_MM else "left" if left_mm > 0 else "right"
        levels = self._level(self.marks.up_mm(points[:, 0]))
        above, below = self._sides_of_diaphragm(points)
        if np.ptp(levels) > LONGEST_MM and (ends := _parts_between(levels.max(), levels.min())):
            return Site(ends, "", above, below)
        place = float(self._level(up_mm)), abs(left_mm), depth
        region = next((one for one in _REGIONS if one.holds(*place)), None)
        if organ := self._organ_around(points_lps):
            is_lung = organ is Organ.LUNGS
            if region is None:
                return Site(_ORGANS[organ], side * is_lung, is_lung, not is_lung)
            if region.name != HILUM:  # The hila lie within the lungs' mask. Any other is at odds.
                region = None
        if region:
            # An arm that lies beside the belly is above the diaphragm all the same.
            below &= region.name != ARM_OR_WALL
            return Site(region.name, side * region.has_side, above, below)
        part = _part_at(place[0])
        if part in ("chest", "abdomen") and above != below:
            part = "chest" if above else "abdomen"
        return Site(part, side, above, below)

    @property
    def reach(self) -> str:
        """The parts of the body at the scan's ends, such as "neck to abdomen", or "" if unknown."""
        if self.marks.dome is None:
            return ""
        top, bottom = self._level(self.marks.up_mm(np.array((self.marks.organs.scan.top, 0))))
        return _parts_between(top, bottom) or _part_at(top)

    def _level(self, up_mm: np.ndarray) -> np.ndarray:
        """Return heights as they would be if this patient's organs lay at their usual heights."""
        return up_mm + np.interp(up_mm, *self._shifts)

    @cached_property
    def _shifts(self) -> tuple[list[float], list[float]]:
        """The heights of the landmarks that lie in the scan, and how far each is from the usual."""
        marks, shifts = self.marks, {0.0: 0.0}
        edge_mm = marks.organs.labels.grid.spacing_mm[0]
        for organ, name, percentile, least_ml in (
            (Organ.BLADDER, "bladder floor", 0, 0),
            (Organ.LUNGS, "lung apex", 100, LEAST_ORGAN_ML),
            (Organ.BRAIN, "brain base", 0, LEAST_ORGAN_ML),
        ):
            if len(points := marks.organs.points(organ, least_ml)):
                height, usual = np.percentile(points[:, 0], percentile), usual_place(name)
                up_mm = float(marks.up_mm(height))
                is_plausible = usual.lowest_mm(3) < up_mm < usual.lowest_mm(-3)
                if is_plausible and edge_mm < height < marks.organs.scan.top - edge_mm:
                    shifts[up_mm] = usual.mean[0] - up_mm
        return sorted(shifts), [shifts[height] for height in sorted(shifts)]

    def _organ_around(self, points_lps: np.ndarray) -> Organ | None:
        """Return the organ whose mask holds nearly all of the points, if it gives a site."""
        labels = self.marks.organs.labels
        index = np.rint(labels.grid.to_index(points_lps)).astype(int)
        index = index[((index >= 0) & (index < labels.grid.shape)).all(axis=1)]
        shares = np.bincount(labels.array[tuple(index.T)], minlength=len(Organ)) / len(points_lps)
        return next((organ for organ in _ORGANS if shares[organ] >= WITHIN_ORGAN), None)

    def _sides_of_diaphragm(self, points: np.ndarray) -> tuple[bool, bool]:
        """Return whether a lesion clearly has a part above the diaphragm, and one below it."""
        up_mm, (lowest, highest) = self.marks.up_mm(points[:, 0]), DIAPHRAGM_MM
        above, below = up_mm > highest, up_mm < lowest
        if (between := ~(above | below)).any():
            to_chest, to_belly = (tree.query(points[between])[0] for tree in self._organ_trees)
            above[between] = to_chest + CLEARLY_NEARER_MM < to_belly
            below[between] = to_belly + CLEARLY_NEARER_MM < to_chest
        return bool(above.mean() >= LEAST_SHARE), bool(below.mean() >= LEAST_SHARE)

    @cached_property
    def _organ_trees(self) -> list[KDTree]:
        """The points of the organs just above the diaphragm, and of those just below it."""
        groups = (_CHEST_ORGANS, _BELLY_ORGANS)
        return [KDTree(np.concatenate([*map(self.marks.organs.points, one)])) for one in groups]


def _part_at(up_mm: float) -> str:
    """Return the part of the body at a height."""
    return next(part.name for part in _PARTS if part.holds(up_mm, 0, 0))


def _parts_between(top_mm: float, bottom_mm: float) -> str:
    """Return "chest to pelvis" for two heights, or "" if both are in one part of the body."""
    top, bottom = _part_at(top_mm), _part_at(bottom_mm)
    return "" if top == bottom else f"{top} to {bottom}"
