"""The Centiloid scale, on which young controls average 0 and typical Alzheimer's disease 100."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from inference.figures import Palette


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

    def suvr_at(self, centiloid: float) -> float:
        """Return the SUVR that this line reads as `centiloid`."""
        return (centiloid - self.intercept) / self.slope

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
    # The colour scale of its reading rules, and the region that they put at 90% of that scale
    palette: Palette = Palette.GREY
    scaled_to_pons: bool = False  # If not, the deep white matter is.
    white_binding: float = 1.0  # How much brighter than florbetaben's its white matter may be


TRACERS = {
    "florbetaben": AmyloidTracer("florbetaben", Line(153.4, -154.9), (90, 110), "Rowe 2017"),
    "florbetapir": AmyloidTracer(
        "florbetapir", Line(175.4, -182.3), (50, 60), "Navitsky 2018", Palette.INVERTED
    ),
    "flutemetamol": AmyloidTracer(
        "flutemetamol",
        Line(121.42, -121.16),
        (90, 110),
        "Battle 2018",
        Palette.RAINBOW,
        scaled_to_pons=True,
        white_binding=1.3,
    ),
    "pib": AmyloidTracer("PiB", Line.through(1.009, 2.076), (50, 70), "Klunk 2015"),
    "nav4694": AmyloidTracer("NAV4694", Line.through(1.028, 2.202), (50, 70), "GAAIN's tables"),
}


class Status(StrEnum):
    """The readings of a Centiloid value (Collij 2024, doi 10.1002/alz.14336)."""

    NEGATIVE = "negative"
    INTERMEDIATE = "intermediate"
    POSITIVE = "positive"
    INDETERMINATE = "indeterminate"  # The reference has failed, so there is no value to read.


def classify(centiloid: float, negative_below: float, positive_above: float) -> Status:
    """Return the status of the whole number that the report prints, so that the two agree."""
    if round(centiloid) < negative_below:
        return Status.NEGATIVE
    return Status.POSITIVE if round(centiloid) > positive_above else Status.INTERMEDIATE
