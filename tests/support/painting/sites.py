"""The sites at which painted disease arises. Distances are millimetres in an adult."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.support.painting.anatomy import MapLabel, MappedBody
from tests.support.painting.frame import BodyFrame


@dataclass(frozen=True)
class Places:
    """Draws points at each site of one patient, on one side."""

    anatomy: MappedBody
    frame: BodyFrame
    side: int
    rng: np.random.Generator

    def upper_neck(self) -> np.ndarray:
        return self._by_spine(self.anatomy.brain_base - 48, 22, -3, 44)

    def throat(self) -> np.ndarray:
        return self._by_spine(self.anatomy.brain_base - 48, 32, -35, 16)

    def lower_neck(self) -> np.ndarray:
        return self._by_spine(self.anatomy.lung_apex + 15, 22, -25, self.rng.uniform(12, 65))

    def axilla(self) -> np.ndarray:
        up = self.anatomy.lung_apex - 55
        return self._by_spine(up, 25, -25, self.frame.at(up)[2] - 35)

    def thymus(self) -> np.ndarray:
        return self._by_spine(self.anatomy[MapLabel.HEART].high[0] + 12, 28, -80, 12)

    def mediastinum(self) -> np.ndarray:
        return self._by_spine(self.anatomy[MapLabel.HEART].high[0], 55, -35, 10)

    def hilum(self) -> np.ndarray:
        return self._by_spine(self.anatomy[MapLabel.HEART].high[0] - 12, 22, -25, 50)

    def aorta(self) -> np.ndarray:
        return self._by_spine(self.anatomy[MapLabel.KIDNEYS].centre[0] - 18, 62, -30, 15)

    def mesentery(self) -> np.ndarray:
        return self._by_spine(self.anatomy[MapLabel.KIDNEYS].centre[0] - 35, 65, -80, 25)

    def iliac(self) -> np.ndarray:
        return self._by_bladder(self.rng.uniform(35, 115), 15, 56)

    def groin(self) -> np.ndarray:
        return self._by_bladder(-25, -42, 75)

    def perineum(self) -> np.ndarray:
        return self._by_bladder(self.rng.uniform(-130, -15), self.rng.uniform(-50, 70), 25)

    def vertebra(self) -> np.ndarray:
        low, high = self.anatomy.pelvic_floor + 60, self.anatomy.brain_base - 30
        return self._by_spine((low + high) / 2, (high - low) / 2, 0, 0)

    def arm(self) -> np.ndarray:
        return self._along(self.frame.arms, 0.8 if self.rng.random() < 0.8 else 1.8)

    def leg(self) -> np.ndarray:
        bone = self._along(self.frame.legs, 0.6 if self.rng.random() < 0.8 else 1.9)
        return bone + self.rng.normal(0, 25, 3)

    def trunk(self) -> np.ndarray:
        low, high = self.anatomy.pelvic_floor - 40, self.anatomy.lung_apex
        up, _, left = self._by_spine((low + high) / 2, (high - low) / 2, 0, 0)
        front, back, half_width = self.frame.at(up)
        left += self.side * self.rng.uniform(0, 0.9) * half_width
        return np.array((up, front + self.rng.random() * (back - front), left))

    def _by_spine(self, up: float, reach_mm: float, back_mm: float, out_mm: float) -> np.ndarray:
        up += reach_mm * self.rng.uniform(-1, 1)
        return self.anatomy.by_spine(up, back_mm, self.side * out_mm)

    def _by_bladder(self, up_mm: float, back_mm: float, out_mm: float) -> np.ndarray:
        floor = self.anatomy[MapLabel.BLADDER].near(0).centre
        return floor + np.array((up_mm, back_mm, self.side * out_mm))

    def _along(self, limbs: tuple[np.ndarray, ...], farthest: float) -> np.ndarray:
        joints, along = limbs[self.side > 0], self.rng.uniform(0, farthest)
        return joints[int(along)] + along % 1 * (joints[int(along) + 1] - joints[int(along)])


Placer = Callable[[Places], np.ndarray]


def _within(label: MapLabel) -> Placer:
    """Place a lesion in an organ, or in the liver of a patient who lacks that organ."""

    def place(places: Places) -> np.ndarray:
        points = places.anatomy[label if places.anatomy[label].volume_ml else MapLabel.LIVER].points
        return points[int(places.rng.random() * len(points))]

    return place


def _beside(label: MapLabel, distance_mm: float) -> Placer:
    """Place a lesion so far outside an organ, more often above it than below."""

    def place(places: Places) -> np.ndarray:
        points, way = places.anatomy[label].points, places.rng.normal((0.5, 0, 0), 1)
        way /= np.linalg.norm(way)
        return points[(points @ way).argmax()] + distance_mm * way

    return place


@dataclass(frozen=True)
class LesionSite:
    weight: float  # How often it is chosen, beside the others
    most_ml: float
    place: Placer
    proportions: tuple[float, float, float] = (1, 1, 1)
    is_nodal: bool = False


SITES = {
    "upper neck": LesionSite(8, 200, Places.upper_neck, (1.5, 0.9, 0.75), is_nodal=True),
    "lower neck": LesionSite(7, 150, Places.lower_neck, (1.1, 0.9, 1), is_nodal=True),
    "axilla": LesionSite(6, 350, Places.axilla, (1.3, 1, 0.8), is_nodal=True),
    "thymus": LesionSite(6, 1000, Places.thymus, (1.15, 0.8, 1.1), is_nodal=True),
    "mediastinum": LesionSite(6, 200, Places.mediastinum, (1.4, 0.85, 0.85), is_nodal=True),
    "hilum": LesionSite(5, 100, Places.hilum, (1.2, 0.9, 0.9), is_nodal=True),
    "para-aortic": LesionSite(9, 1200, Places.aorta, (1.6, 0.7, 0.9), is_nodal=True),
    "mesentery": LesionSite(5, 1000, Places.mesentery, (1.1, 0.75, 1.2), is_nodal=True),
    "iliac": LesionSite(7, 500, Places.iliac, (1.5, 0.95, 0.7), is_nodal=True),
    "groin": LesionSite(5, 200, Places.groin, (1.4, 0.75, 0.95), is_nodal=True),
    "by the heart": LesionSite(3, 300, _beside(MapLabel.HEART, 12)),
    "by a kidney": LesionSite(2, 400, _beside(MapLabel.KIDNEYS, 10)),
    "by the bladder": LesionSite(3, 500, _beside(MapLabel.BLADDER, 18)),
    "perineum": LesionSite(2, 300, Places.perineum),
    "spleen": LesionSite(3, 200, _within(MapLabel.SPLEEN)),
    "whole spleen": LesionSite(3, 1500, _within(MapLabel.SPLEEN)),
    "liver": LesionSite(4, 600, _within(MapLabel.LIVER)),
    "lung": LesionSite(6, 400, _within(MapLabel.LUNGS)),
    "stomach": LesionSite(1.5, 300, _within(MapLabel.STOMACH)),
    "kidney": LesionSite(1, 150, _within(MapLabel.KIDNEYS)),
    "heart": LesionSite(0.4, 100, _within(MapLabel.HEART)),
    "throat": LesionSite(2.5, 70, Places.throat),
    "vertebra": LesionSite(4, 70, Places.vertebra),
    "skeleton": LesionSite(1, 900, Places.vertebra),
    "arm": LesionSite(2, 250, Places.arm, (1.5, 0.8, 0.8)),
    "leg": LesionSite(5, 1200, Places.leg, (1.3, 0.9, 0.9)),
    "anywhere": LesionSite(8, 600, Places.trunk),
}
