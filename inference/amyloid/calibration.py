"""The standard Centiloid analyses (Klunk 2015), and the file that keeps a site's lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from inference.amyloid.centiloid import AmyloidTracer, Line
from inference.amyloid.site_files import SiteFile, read_site_file
from inference.errors import InputError
from inference.pipeline import Settings

LEAST_SCANS = 25
LEAST_YOUNG = 10
MOST_DEPARTURE = 25
"""Centiloids from the published line. PiB scans given as an F-18 tracer's depart by about 40."""


class CalibratedLine(Settings):
    """One tracer's line, with the evidence for it."""

    level: Literal[1, 2]
    slope: float = Field(gt=0)
    intercept: float
    scans: int
    r_squared: float

    @property
    def line(self) -> Line:
        """The line from SUVR to Centiloids."""
        return Line(self.slope, self.intercept)


class CentiloidCalibration(SiteFile):
    """The content of a site's calibration file."""

    tracers: Mapping[str, CalibratedLine] = Field(default_factory=dict)


def level1(
    suvr: Sequence[float], published: Sequence[float], young: Sequence[bool]
) -> CalibratedLine:
    """Return PiB's line, anchored on GAAIN's scans of young controls and patients.

    Raises `InputError` unless the line reproduces their published Centiloids.
    """
    ours, is_young = np.array(suvr), np.array(young, bool)
    if len(ours) < LEAST_SCANS or min(is_young.sum(), (~is_young).sum()) < LEAST_YOUNG:
        raise InputError(
            f"Level 1 has {is_young.sum()} young controls and {(~is_young).sum()} patients. It "
            f"needs {LEAST_SCANS} scans, {LEAST_YOUNG} of each kind: give all 79 of GAAIN's."
        )
    # The groups' published means are 0 and 100 only while none of the 79 scans is left out.
    suvr_means, centiloid_means = (
        [values[is_young].mean(), values[~is_young].mean()]
        for values in (ours, np.array(published))
    )
    line = Line(*np.polyfit(suvr_means, centiloid_means, 1).tolist())
    slope, intercept, r_squared = _regress(published, [line(value) for value in ours])
    if not (line.slope > 0 and abs(slope - 1) <= 0.02 and abs(intercept) <= 2 and r_squared > 0.98):
        raise InputError(
            f"Level 1 failed, so nothing was stored: slope {slope:.3f} (must be 0.98 to 1.02), "
            f"intercept {intercept:.1f} (−2 to 2), R² {r_squared:.3f} (over 0.98). Check that the "
            "scans are GAAIN's 50 to 70 minute PiB scans, or calibrate PiB at level 2."
        )
    return _calibrated(1, line, len(ours), r_squared)


def level2(
    suvr: Sequence[float], pib_centiloid: Sequence[float], tracer: AmyloidTracer
) -> CalibratedLine:
    """Return a tracer's line, by regressing our SUVR on the same people's PiB Centiloids."""
    if len(suvr) < LEAST_SCANS:
        raise InputError(f"Level 2 needs {LEAST_SCANS} usable scans, and there are {len(suvr)}.")
    if min(pib_centiloid) > 10 or max(pib_centiloid) < 50:
        raise InputError(
            "Level 2 needs people from under 10 to over 50 Centiloids. Check that the column "
            "holds Centiloids, not SUVRs, and give the young controls' scans as well."
        )
    slope, intercept, r_squared = _regress(pib_centiloid, suvr)
    if not (slope > 0 and r_squared > 0.7):
        raise InputError(
            f"Level 2 failed, so nothing was stored: R² is {r_squared:.3f} (must be over 0.70, "
            "with SUVR rising). Check that each scan belongs to its row and to this tracer."
        )
    anchors = intercept, intercept + 100 * slope
    line = Line.through(*anchors)
    if max(abs(line(anchor) - tracer.line(anchor)) for anchor in anchors) > MOST_DEPARTURE:
        raise InputError(
            f"Level 2 failed, so nothing was stored: {line} lies over {MOST_DEPARTURE} Centiloids "
            f"from the published {tracer.line}. Check that the scans are of {tracer.label}: "
            "GAAIN's sets hold two PETs of each person."
        )
    return _calibrated(2, line, len(suvr), r_squared)


def read_calibration(path: Path, method: str) -> CentiloidCalibration:
    """Read a calibration file. Raises `InputError` unless it was made with `method`."""
    return read_site_file(path, CentiloidCalibration, "calibration", method)


def _calibrated(level: Literal[1, 2], line: Line, scans: int, r_squared: float) -> CalibratedLine:
    return CalibratedLine(
        level=level, slope=line.slope, intercept=line.intercept, scans=scans, r_squared=r_squared
    )


def _regress(x: Sequence[float], y: Sequence[float]) -> tuple[float, float, float]:
    """Return the slope, the intercept and R² of the regression of `y` on `x`."""
    slope, intercept = np.polyfit(x, y, 1)
    return float(slope), float(intercept), float(np.corrcoef(x, y)[0, 1] ** 2)
