"""The quality control of an FDG PET, after Ferrández et al., J Nucl Med 2024;65:1802."""

from __future__ import annotations

from dataclasses import dataclass, replace

from inference.burden.analysis import BurdenAnalysis
from inference.burden.references import ReferenceOrgan
from inference.burden.settings import FdgSettings, Limits
from inference.case import Case
from inference.findings import Check

# An adult measures up to about 1.1 m from the vertex to the thighs, for which the range of activity
# is meant. A longer scan includes the legs, and can hold all of the dose.
WITH_LEGS_MM = 1250.0
ALL_OF_THE_DOSE = 100.0


@dataclass(frozen=True)
class Quality:
    """What is known of a scan's quality. A check fails only if the reader must act on it."""

    checks: tuple[Check, ...]  # A failed one stops no measurement.
    is_whole: bool  # The scan is known to reach from the neck to the pelvis.
    is_scale_confirmed: bool  # The liver's SUV or the dose in the image is in its range.


def assess(
    case: Case, analysis: BurdenAnalysis, settings: FdgSettings, needs_whole: bool = False
) -> Quality:
    """Check what the scan covers, the liver's SUV, the dose in the image and the uptake time.

    A scan of a part of the body fails no check for that, unless the route `needs_whole` bodies.
    """
    anatomy, weight_kg = analysis.segmentation.anatomy, case.pet.weight_kg
    missing_parts = anatomy.missing_parts if anatomy else None
    percent = analysis.body.dose_percent(weight_kg) if weight_kg else None
    lowest, highest = settings.activity_percent
    if anatomy and analysis.body.length_mm > WITH_LEGS_MM * anatomy.stature:
        highest = max(highest, ALL_OF_THE_DOSE)
    reference = analysis.references.get(ReferenceOrgan.LIVER)
    liver_suv = reference.suv_mean if reference else None

    liver = _within("Liver SUVmean", liver_suv, settings.liver_suv, 2, "")
    activity = _within("Activity", percent, (lowest, highest), 0, "% of the dose")
    uptake = _within("Uptake time", case.pet.uptake_min, settings.uptake_min, 0, " min")
    is_scale_confirmed = liver.passed or activity.passed
    # The share of the dose is a second witness of the SUVs' scale. A short scan lowers it and a
    # full bladder raises it, so beside a normal liver only an impossible share needs attention.
    if liver.passed and not activity.passed and (percent or 0) <= max(highest, ALL_OF_THE_DOSE):
        activity = Check("Activity", True, f"{activity.detail}, but the liver's SUV is in range")
    checks = (
        _coverage(missing_parts, needs_whole),
        _with_cure(liver, "Check the weight and the dose, and look at the liver."),
        _with_cure(activity, "Check the dose and its time, and look at the injection site."),
        _with_cure(uptake, "Check the injection's time, and compare these SUVs with care."),
    )
    return Quality(checks, missing_parts == (), is_scale_confirmed)


def _within(label: str, value: float | None, limits: Limits, decimals: int, unit: str) -> Check:
    """Return a check that passes if the value is known and, as printed, lies within the limits."""
    if value is None:
        return Check(label, False, "not known")
    low, high = limits
    detail = f"{value:.{decimals}f}{unit} (expected {low:g} to {high:g})"
    return Check(label, low <= round(value, decimals) <= high, detail)


def _with_cure(check: Check, cure: str) -> Check:
    """Return a check that, if it has failed, tells the reader what to do."""
    return check if check.passed else replace(check, detail=f"{check.detail}. {cure}")


def _coverage(missing_parts: tuple[str, ...] | None, needs_whole: bool) -> Check:
    """Return the check that the body was recognised, and that enough of it was scanned."""
    if missing_parts is None:
        detail = "no organ was recognised, so normal uptake may be counted. Check each lesion."
        return Check("Coverage", False, detail)
    if not missing_parts:
        return Check("Coverage", True, "neck to pelvis")
    detail = f"the scan lacks the {' and '.join(missing_parts)}, so disease there is not measured"
    whole = Check("Coverage", not needs_whole, detail)
    return _with_cure(whole, "Staging needs a scan from the neck to the pelvis.")
