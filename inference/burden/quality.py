"""The paper's quality control, and the conditions under which its models do not apply."""

from __future__ import annotations

from dataclasses import dataclass

from inference.burden.analysis import BurdenAnalysis
from inference.burden.settings import Limits
from inference.case import Case
from inference.findings import Check


@dataclass(frozen=True)
class Quality:
    activity_percent: float | None
    coverage: Check
    liver: Check
    activity: Check
    uptake_time: Check

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.coverage, self.liver, self.activity, self.uptake_time


def assess(case: Case, analysis: BurdenAnalysis) -> Quality:
    settings, found = analysis.settings, analysis.segmentation
    percent = None
    if case.pet.weight_kg:
        # An SUV of 1 throughout the patient's weight would be the whole dose.
        total_g = float(analysis.pet.array.sum(dtype=float)) * analysis.pet.grid.voxel_ml
        percent = total_g / case.pet.weight_kg / 10
    liver_suv = analysis.liver_suv
    return Quality(
        percent,
        _coverage(found.anatomy.missing_parts),
        _within("Liver SUVmean", liver_suv, settings.liver_suv, "{:.2f}", "no liver was found"),
        _within("Activity", percent, settings.activity_percent, "{:.0f}% of the dose", "not known"),
        _within("Uptake time", case.pet.uptake_min, settings.uptake_min, "{:.0f} min", "not known"),
    )


def _within(label: str, value: float | None, limits: Limits, form: str, absent: str) -> Check:
    if value is None:
        return Check(label, False, absent)
    low, high = limits
    return Check(
        label, low <= value <= high, f"{form.format(value)} (expected {low:g} to {high:g})"
    )


def _coverage(missing_parts: tuple[str, ...] | None) -> Check:
    if missing_parts is None:
        detail = "partial: neither liver nor brain was found, so organs may be counted as lesions"
        return Check("Coverage", False, detail)
    if missing_parts:
        detail = f"partial, without the {' or '.join(missing_parts)}: disease there is not measured"
        return Check("Coverage", False, detail)
    return Check("Coverage", True, "neck to pelvis")
