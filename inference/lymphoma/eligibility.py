"""The conditions under which the published indices and the models do not apply."""

from __future__ import annotations

from dataclasses import replace

from inference.burden.analysis import BurdenAnalysis
from inference.burden.quality import Quality
from inference.case import Case
from inference.lymphoma.route import LymphomaSettings
from inference.text.words import find

ADULT_YEARS = 18  # The indices and the paper's models come from trials in adults.


def reasons_to_withhold(
    case: Case, analysis: BurdenAnalysis, quality: Quality, settings: LymphomaSettings
) -> list[str]:
    """Return the reasons why this scan gets no prognosis. The list is empty if it gets one."""
    clinical, reasons = case.clinical, []
    if not quality.coverage.passed:
        reasons.append("the scan does not cover neck to pelvis")
    if any(check.label == "Series" and not check.passed for check in case.checks):
        reasons.append("a series with another part of the body could not be measured")
    # One of the two alone is no fault: a large tumour lowers the liver's SUV, and a patient
    # who has not voided keeps more of the dose.
    if not (quality.liver.passed or quality.activity.passed):
        reasons.append("neither the liver's SUV nor the activity in the image is in range")
    if not analysis.burden.lesions:
        reasons.append("no lesion is counted (disease not excluded)")
    if clinical.age_years is not None and clinical.age_years < ADULT_YEARS:
        reasons.append(f"the patient is under {ADULT_YEARS}")
    if clinical.baseline_confirmed is False:
        reasons.append("the scan is recorded as not a baseline")
    elif not clinical.baseline_confirmed and (sign := _sign_of_follow_up(case, settings)):
        reasons.append(f"{sign}, so a baseline must be confirmed")
    return reasons


def is_baseline(case: Case, settings: LymphomaSettings) -> bool | None:
    """Tell whether the scan is a baseline, if the clinical variables or the order say."""
    if case.clinical.baseline_confirmed is not None:
        return case.clinical.baseline_confirmed
    return False if _sign_of_follow_up(replace(case, has_earlier_scan=False), settings) else None


def _sign_of_follow_up(case: Case, settings: LymphomaSettings) -> str | None:
    """Return what suggests that the patient has already been treated, or None if nothing does."""
    for word in settings.follow_up_words:
        if written := find(case.order_text, f"{word}*"):
            return f"the order says “{written}”"
    return "the patient has an earlier lymphoma scan" if case.has_earlier_scan else None
