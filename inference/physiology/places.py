"""Where organs and their uptake usually lie, as `benchmarks/fit_organ_places.py` fitted it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

PLACES_FILE = Path(__file__).with_name("organ_places.json")


class BodyPlace(NamedTuple):
    """A place in the body, or many. Distances are scaled to an average adult."""

    up_mm: np.ndarray  # Above the liver's dome
    depth: np.ndarray  # From 0 at the front of the body to 1 at its back
    left_mm: np.ndarray  # Of the midline


@dataclass(frozen=True)
class UsualPlace:
    """The mean and the standard deviation of a `BodyPlace` among patients."""

    mean: np.ndarray
    deviation: np.ndarray
    is_paired: bool  # The place on the left stands for both sides.

    def z_score(self, place: BodyPlace) -> np.ndarray:
        """Return how many standard deviations away each place lies, along all axes together."""
        left_mm = np.abs(place.left_mm) if self.is_paired else place.left_mm
        values = np.stack([place.up_mm, place.depth, left_mm], axis=-1)
        return np.linalg.norm((values - self.mean) / self.deviation, axis=-1)

    def lowest_mm(self, deviations: float) -> float:
        """Return the height that lies so many standard deviations below the mean."""
        return float(self.mean[0] - deviations * self.deviation[0])


@cache
def usual_place(name: str) -> UsualPlace:
    """Return one of the fitted places."""
    fitted = json.loads(PLACES_FILE.read_text())[name]
    return UsualPlace(np.array(fitted["mean"]), np.array(fitted["deviation"]), fitted["is_paired"])
