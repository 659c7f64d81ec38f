"""Checks whether a scan and its baseline are alike enough to be compared."""

from __future__ import annotations

from collections.abc import Iterator

from inference.burden.comparison.course import Change, Course
from inference.burden.comparison.matching import Matching
from inference.findings import Check

# PERCIST's limits (Wahl, J Nucl Med 2009;50:122S)
MOST_UPTAKE_DIFFERENCE_MIN = 15
MOST_LIVER_DIFFERENCE, MOST_LIVER_DIFFERENCE_SUL = 0.2, 0.3
LEAST_LIKENESS = 0.6  # Of the two outlines. Simulated pairs of one patient lie well above it.


def comparability(course: Course) -> Iterator[Check]:
    """Yield one check of the two scans' conditions, and one for each further fault."""
    faults = []
    if differences := "; ".join(_differences(course)):
        faults.append(f"The changes may not be real. Then and now: {differences}.")
    if not course.from_baseline.has_like_masks:
        faults.append(_unlike_masks(course.from_baseline))
    yield Check("Comparable with the baseline", not faults, " ".join(faults))
    if course.earlier[1:] and not course.from_last.has_like_masks:
        yield Check("Comparable with the last scan", False, _unlike_masks(course.from_last))
    if course.baseline.facts.is_baseline is False:
        detail = (
            f"The earliest scan that is known, of {course.baseline.date}, is itself a follow-up. "
            "The changes are from that one. Send the baseline."
        )
        yield Check("Baseline", False, detail)
    if course.from_baseline.alignment.likeness < LEAST_LIKENESS:
        detail = "The two scans fit each other badly. Check each match, and that it is one patient."
        yield Check("Registration", False, detail)
    unseen = [s for s in course.sites if s.change in (Change.NOT_IMAGED, Change.HIDDEN)]
    if names := ", ".join(f"no. {site.number} ({site.change})" for site in unseen):
        detail = f"The response leaves out these sites, which cannot be measured now: {names}."
        yield Check("Baseline sites", False, detail)


def _unlike_masks(matching: Matching) -> str:
    """Say why the volumes of two scans are not compared."""
    then, now = matching.earlier.facts.mask_kind, matching.later.facts.mask_kind
    return (
        f"No change in TMTV or TLG is given: that scan was measured with {then}, and this one "
        f"with {now}. Outline both in the same way."
    )


def _differences(course: Course) -> Iterator[str]:
    """Yield each condition that both scans state, and in which they differ too much."""
    then, now = course.baseline.facts, course.scan.facts
    if then.uptake_min is not None and now.uptake_min is not None:
        minutes = round(then.uptake_min), round(now.uptake_min)
        if abs(minutes[1] - minutes[0]) > MOST_UPTAKE_DIFFERENCE_MIN:
            yield f"uptake time {minutes[0]} and {minutes[1]} min"
    if then.liver and now.liver:
        before, after, name = then.liver.suv_mean, now.liver.suv_mean, "SUV"
        if then.sul_per_suv and now.sul_per_suv:
            before, after, name = before * then.sul_per_suv, after * now.sul_per_suv, "SUL"
        limit = MOST_LIVER_DIFFERENCE * max(before, after)
        if abs(after - before) > (
            min(limit, MOST_LIVER_DIFFERENCE_SUL) if name == "SUL" else limit
        ):
            yield f"liver {name} {before:.2f} and {after:.2f}"
    for name in ("scanner", "reconstruction"):
        first, second = getattr(then, name), getattr(now, name)
        if first and second and first.casefold() != second.casefold():
            yield f"{name} “{first}” and “{second}”"
