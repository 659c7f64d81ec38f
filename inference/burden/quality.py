"""The quality control of an FDG PET, after Ferrández et al., J Nucl Med 2024;65:1802."""

from __future__ import annotations

from dataclasses import dataclass

from inference.burden.analysis import BurdenAnalysis
from inference.burden.references import ReferenceOrgan
from inference.burden.settings import FdgSettings, Limits
from inference.case import Case
from inference.findings import Check

# An adult measures up to about 1.1 m from the vertex to the thighs, for which the range of activity
# is meant. A longer scan includes the legs, and can hold all of the dose.
WITH_LEGS_MM = 1250.0


@dataclass(frozen=True)
class Quality:
    """The four checks of a scan. A failed one is flagged, and stops no measurement."""

    coverage: Check
    liver: Check
    activity: Check
    uptake_time: Check

    @property
    def checks(self) -> tuple[Check, ...]:
        """The checks in the order in which a report shows them."""
        return self.coverage, self.liver, self.activity, self.uptake_time


def assess(case: Case, analysis: BurdenAnalysis, settings: FdgSettings) -> Quality:
    """Check what the scan covers, the liver's SUV, the dose in the image and the uptake time."""
    anatomy, weight_kg = analysis.segmentation.anatomy, case.pet.weight_kg
    percent = analysis.body.dose_percent(weight_kg) if weight_kg else None
    lowest, highest = settings.activity_percent
    if anatomy and analysis.body.length_mm > WITH_LEGS_MM * anatomy.stature:
        highest = max(highest, 100.0)
    liver = analysis.references.get(ReferenceOrgan.LIVER)
    liver_suv = liver.suv_mean if liver else None
    return Quality(
        _coverage(anatomy.missing_parts if anatomy else None),
        _within("Liver SUVmean", liver_suv, settings.liver_suv, "{:.2f}", "no liver was found"),
        _within("Activity", percent, (lowest, highest), "{:.0f}% of the dose", "not known"),
        _within("Uptake time", case.pet.uptake_min, settings.uptake_min, "{:.0f} min", "not known"),
    )


def _within(label: str, value: float | None, limits: Limits, form: str, if_absent: str) -> Check:
    """Return a check that passes if the value is known and lies within the limits."""
    if value is None:
        return Check(label, False, if_absent)
    low, high = limits
    detail = f"{form.format(value)} (expected {low:g} to {high:g})"
    return Check(label, low <= value <= high, detail)


def _coverage(missing_parts: tuple[str, ...] | None) -> Check:
    """Return a check that passes if the scan is known to reach from the neck to the pelvis."""
    if missing_parts is None:
        detail = "neither liver nor brain was found, so normal organs may be counted as lesions"
        return Check("Coverage", False, detail)
    if missing_parts:
        detail = (
            f"the scan lacks the {' and '.join(missing_parts)}, so disease there is not measured"
        )
        return Check("Coverage", False, detail)
    return Check("Coverage", True, "neck to pelvis")
