"""The Centiloid scale, on which young controls average 0 and typical Alzheimer's disease 100."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Line:
    """Centiloids as a function of the SUVR of the standard cortex to the whole cerebellum."""

    slope: float
    intercept: float

    @classmethod
    def through(cls, suvr_at_0: float, suvr_at_100: float) -> Line:
        """Return the line on which these SUVRs are 0 and 100 Centiloids."""
        slope = 100 / (suvr_at_100 - suvr_at_0)
        return cls(slope, -slope * suvr_at_0)

    def __call__(self, suvr: float) -> float:
        return self.slope * suvr + self.intercept

    def __str__(self) -> str:
        sign = "−" if self.intercept < 0 else "+"
        return f"{self.slope:.1f} × SUVR {sign} {abs(self.intercept):.1f}"


@dataclass(frozen=True)
class AmyloidTracer:
    """What has been published of one amyloid tracer."""

    label: str
    line: Line
    window_min: tuple[int, int]  # After injection; the line holds for scans in it.
    source: str
    # The least that a positive scan has in `check_contrast`. Negative group averages have 0.82 and
    # 0.84. Flutemetamol's limit is from simulated scans with 30% brighter white matter.
    least_contrast: float = 0.87


TRACERS = {
    "florbetaben": AmyloidTracer("florbetaben", Line(153.4, -154.9), (90, 110), "Rowe 2017"),
    "florbetapir": AmyloidTracer("florbetapir", Line(175.4, -182.3), (50, 60), "Navitsky 2018"),
    "flutemetamol": AmyloidTracer(
        "flutemetamol", Line(121.42, -121.16), (90, 110), "Battle 2018", 0.84
    ),
    "pib": AmyloidTracer("PiB", Line.through(1.009, 2.076), (50, 70), "Klunk 2015"),
    "nav4694": AmyloidTracer("NAV4694", Line.through(1.028, 2.202), (50, 70), "GAAIN's tables"),
}


class Status(StrEnum):
    """The three readings of a Centiloid value (Collij 2024, doi 10.1002/alz.14336)."""

    NEGATIVE = "negative"
    INTERMEDIATE = "intermediate"
    POSITIVE = "positive"


def classify(centiloid: float, negative_below: float, positive_above: float) -> Status:
    """Return the status of the whole number that the report prints, so that the two agree."""
    if round(centiloid) < negative_below:
        return Status.NEGATIVE
    return Status.POSITIVE if round(centiloid) > positive_above else Status.INTERMEDIATE
