"""The paper's quality control, and the conditions under which its models do not apply."""

from __future__ import annotations

import re
from dataclasses import dataclass

from inference.burden.analysis import BurdenAnalysis
from inference.burden.segmentation import TumourMask
from inference.case import Case
from inference.findings import Check
from inference.lymphoma.route import Limits
from inference.physiology.landmarks import NECK_MM

PELVIS_MM = -370.0  # From the liver's dome to the bladder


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
        total_g = float(found.survey.suv.sum(dtype=float)) * found.survey.cell_ml
        percent = total_g / case.pet.weight_kg / 10
    liver_suv = found.liver.suv_mean if found.liver else None
    return Quality(
        percent,
        _coverage(found),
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


def _coverage(found: TumourMask) -> Check:
    marks = found.landmarks
    if marks.reach_mm is None:
        detail = "partial: neither liver nor brain was found, so organs may be counted as lesions"
        return Check("Coverage", False, detail)
    low, high = marks.reach_mm
    has_bladder = any(region.organ == "bladder" for region in found.regions)
    seen = {
        "neck": marks.brain_base is not None or high >= NECK_MM,
        "pelvis": low <= PELVIS_MM or (has_bladder and low <= PELVIS_MM + 60),
    }
    if missing := [part for part, is_seen in seen.items() if not is_seen]:
        detail = f"partial, without the {' or '.join(missing)}: disease there is not measured"
        return Check("Coverage", False, detail)
    return Check("Coverage", True, "neck to pelvis")


def reasons_to_withhold(case: Case, analysis: BurdenAnalysis, quality: Quality) -> list[str]:
    """Why this scan gets no prognosis; nothing if it gets one."""
    clinical, reasons = case.clinical, []
    if not quality.coverage.passed:
        reasons.append("the scan does not cover neck to pelvis")
    # A large tumour starves the liver and a long scan holds more of the dose; neither is a fault.
    if not (quality.liver.passed or quality.activity.passed):
        reasons.append("neither the liver's SUV nor the activity in the image is in range")
    if not analysis.burden.lesions:
        reasons.append("there is no avid lesion (disease not excluded)")
    if clinical.age_years is not None and clinical.age_years < 18:
        reasons.append("the patient is under 18")
    if clinical.baseline_confirmed is False:
        reasons.append("the scan is recorded as not a baseline")
    elif not clinical.baseline_confirmed:
        until = "so a baseline must be confirmed"
        if word := _follow_up_word(case.order_text, analysis.settings.follow_up_words):
            reasons.append(f"the order says “{word}”, {until}")
        elif case.has_earlier_scan:
            reasons.append(f"the patient has an earlier lymphoma scan, {until}")
    return reasons


def _follow_up_word(order_text: str, words: tuple[str, ...]) -> str | None:
    for word in words:
        letters = r"[\W_]*".join(letter for letter in word if letter.isalnum())
        if letters and (said := re.search(rf"(?<![^\W_]){letters}[^\W_]*", order_text, re.I)):
            return said.group()
    return None
