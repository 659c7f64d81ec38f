"""The revision policy: given a slot's current revision and some news, what should the PACS get?

`decide` is the whole policy. It reads no ledger, file or clock; its callers gather the facts, and
carry out the step that it returns.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import isclose
from typing import Any

from dicom_node.revisions.fingerprint import Fingerprint
from inference.errors import UNSPECIFIED
from reporting import Reference

Summary = Mapping[str, Any]
"""One entry of findings.json."""

# Numbers this close are the same: other processors and libraries round differently.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-6, 1e-9


class RevisionStep(Enum):
    """What to do with a slot."""

    KEEP = auto()  # Change nothing and send nothing.
    RUN_JOB = auto()  # Analyse the study, to see whether its result has changed.
    REVISE = auto()  # Publish the findings as the next revision, or as the first.
    REVISE_AND_ASK_FOR_CONTOURS = auto()  # The same, saying that a reader's contour is missing
    ADD_FUSED_PAGES = auto()  # Add pictures with the new backdrop to the current revision.
    REMAKE = auto()  # Make its lost objects again. Unless they come out the same, decide anew.
    END = auto()  # Withdraw whatever of the slot is still unsent.
    HAND_OVER = auto()  # End it, and let another slot's first result supersede its revisions.
    RETRACT = auto()  # End it, and supersede its report with a page that withdraws that.


@dataclass(frozen=True)
class PastRevision:
    """What the revision that follows another must know of it."""

    number: int
    uid_seed: str
    objects: tuple[Reference, ...]


@dataclass(frozen=True)
class CurrentRevision:
    """The newest revision in a slot, and what has happened to it since it was made."""

    number: int
    route: str
    fingerprint: Fingerprint
    summaries: tuple[Summary, ...]
    uid_seed: str = ""
    created_at: float = 0.0
    objects: tuple[Reference, ...] = ()
    supersedes: tuple[Reference, ...] = ()  # The objects of the revision before it
    missing: frozenset[str | None] = frozenset()  # The checksums of its lost, undelivered objects
    sources: frozenset[str] = frozenset()  # The series and contours that it cannot do without
    is_withdrawn: bool = False  # Its slot was ended before all of it was sent.
    has_stored_report: bool = False  # A destination has numbers from it or from an older revision.
    study_has_changed: bool = False  # New or different instances have come since.
    inputs_were_removed: bool = False  # Retention has removed the study's files since.
    lacks_sources: bool = False  # And not all of `sources` have been sent again.


@dataclass(frozen=True)
class Routed:
    """The news that routing wants a job in the slot."""

    route: str
    sources: frozenset[str] = frozenset()  # What the job would be made from
    is_decline: bool = False
    is_incomplete: bool = False  # It declines a series that is not whole.


@dataclass(frozen=True)
class Unrouted:
    """The news that routing no longer names the slot, as after a corrected patient or tracer."""

    has_successor: bool = False  # A slot that has no revision yet takes its place.
    family_is_routed: bool = False  # Another slot has a route of the same family.


@dataclass(frozen=True)
class Analysed:
    """The news that a job has reported or declined."""

    route: str
    fingerprint: Fingerprint
    summaries: tuple[Summary, ...]
    is_unasked_mismatch: bool = False  # The anatomy is not the route's, and nobody asked for it.


@dataclass(frozen=True)
class Failed:
    """The news that a fault of the machine has stopped a job on each of its tries."""

    page: Analysed  # The decline that would say so


def decide(
    current: CurrentRevision | None, news: Routed | Unrouted | Analysed | Failed
) -> RevisionStep:
    """Return what the news means for a slot whose newest revision is `current`."""
    match news:
        case Routed():
            is_fragment = current is not None and _is_fragment_of(current, news)
            return RevisionStep.KEEP if is_fragment else RevisionStep.RUN_JOB
        case Unrouted():
            return _when_unrouted(current, news) if current else RevisionStep.END
        case Failed():
            is_kept = current is not None and _outlasts_failure(current, news)
            return RevisionStep.KEEP if is_kept else decide(current, news.page)
        case Analysed():
            if current is None:
                return RevisionStep.KEEP if news.is_unasked_mismatch else RevisionStep.REVISE
            step = _when_analysed(current, news)
            if current.missing and step in (RevisionStep.KEEP, RevisionStep.ADD_FUSED_PAGES):
                return RevisionStep.REMAKE
            return step


def is_declined(summaries: Sequence[Summary]) -> bool:
    """Tell whether a result has no number at all, for any of its lesions."""
    return all(part["status"] == "declined" for part in summaries)


def _is_fragment_of(current: CurrentRevision, news: Routed) -> bool:
    """Tell whether only a part of a reported study has come back after retention removed it."""
    is_reported = current.route == news.route and not is_declined(current.summaries)
    if not (is_reported and current.inputs_were_removed):
        return False
    if news.is_decline:
        return news.is_incomplete or current.lacks_sources
    return news.sources < current.sources


def _when_unrouted(current: CurrentRevision, news: Unrouted) -> RevisionStep:
    """Decide on a result whose route has gone. It must not stay the current one in a PACS."""
    if news.has_successor:
        return RevisionStep.HAND_OVER
    if current.lacks_sources:  # Routing sees too little of the study to judge.
        return RevisionStep.KEEP
    if not current.has_stored_report:
        return RevisionStep.END
    if is_declined(current.summaries) and not (current.is_withdrawn or current.missing):
        return RevisionStep.KEEP  # It already supersedes the report, and must still be sent.
    # Beside another report of its kind, a retraction would seem to withdraw that one.
    return RevisionStep.END if news.family_is_routed else RevisionStep.RETRACT


def _outlasts_failure(current: CurrentRevision, news: Failed) -> bool:
    """Tell whether a report stands: a fault retracts none, unless it is known to be misfiled."""
    is_misfiled = current.fingerprint.identity not in (None, news.page.fingerprint.identity)
    is_gone = current.is_withdrawn or (current.missing and not current.has_stored_report)
    return not (is_declined(current.summaries) or is_gone or is_misfiled)


def _when_analysed(current: CurrentRevision, news: Analysed) -> RevisionStep:
    """Decide whether a job's result is the current revision's or another."""
    old, new = current.fingerprint, news.fingerprint
    can_stand = (current.route, old.identity) == (news.route, new.identity)
    can_stand &= not current.is_withdrawn
    if is_declined(news.summaries):
        can_stand &= _declines_agree(current, news)
        return RevisionStep.KEEP if can_stand else RevisionStep.REVISE

    can_stand &= (old.study, old.reader, old.signature) == (new.study, new.reader, new.signature)
    if current.inputs_were_removed and old.contours and not new.contours:
        # The study has come back without its reader's contour, which must not be undone.
        return RevisionStep.KEEP if can_stand else RevisionStep.REVISE_AND_ASK_FOR_CONTOURS
    can_stand &= old.contours == new.contours
    # An earlier scan that changes nothing in the report, such as one of another tracer, is no news.
    can_stand &= old.priors == new.priors or current.summaries == news.summaries
    if not (can_stand and _declines_agree(current, news) and _reports_agree(current, news)):
        return RevisionStep.REVISE
    has_new_backdrop = new.backdrop not in (None, old.backdrop)
    return RevisionStep.ADD_FUSED_PAGES if has_new_backdrop else RevisionStep.KEEP


def _declines_agree(current: CurrentRevision, news: Analysed) -> bool:
    """Tell whether two results decline the same lesions for the same causes, in whatever words."""

    def has_same_cause(old: Summary, new: Summary) -> bool:
        if (old["subject"], old["status"]) != (new["subject"], new["status"]):
            return False
        if old["reason"] == new["reason"]:
            return True
        if "reason_code" not in old:  # Release 0.1.0 stored none, so we go by the instances.
            return not current.study_has_changed
        return old["reason_code"] == new["reason_code"] != UNSPECIFIED

    is_as_long = len(current.summaries) == len(news.summaries)
    return is_as_long and all(map(has_same_cause, current.summaries, news.summaries))


def _reports_agree(current: CurrentRevision, news: Analysed) -> bool:
    """Tell whether a rerun on the same study has found the same numbers and conclusions.

    Another release words its conclusions differently and may measure more. So where the release
    is all that has changed, it is enough that each published number is found again.
    """
    old, new = current.fingerprint, news.fingerprint
    is_only_upgraded = old.release != new.release and old.setup == new.setup
    agree = _has_the_numbers if is_only_upgraded else says_the_same
    return all(map(agree, current.summaries, news.summaries))


def says_the_same(before: Summary, now: Summary) -> bool:
    """Tell whether two reports have the same numbers and conclusions."""
    has_same_names = _numbers(before).keys() == _numbers(now).keys()
    return has_same_names and _has_the_numbers(before, now) and _words(before) == _words(now)


def _has_the_numbers(before: Summary, now: Summary) -> bool:
    """Tell whether a report has each number of an earlier one."""
    found = _numbers(now)
    return all(_is_close(value, found.get(name)) for name, value in _numbers(before).items())


def _numbers(summary: Summary) -> dict[tuple[object, ...], float]:
    """Return all numbers of a report, each under a key that says what it is."""
    numbers: dict[tuple[object, ...], float] = {
        ("lesions",): len(summary["lesions"]),
        ("predictions",): len(summary["predictions"]),
    }
    for place, owner in enumerate([summary, *summary["lesions"]]):
        numbers |= {(place, name): value for name, value in owner["measurements"].items()}
    for one in summary["predictions"]:
        numbers[one["model"], one["version"]] = one["value"]
    return numbers


def _words(summary: Summary) -> object:
    """Return what a report concludes in words."""
    return summary["conclusions"], [one["group"] for one in summary["predictions"]]


def _is_close(published: float, found: float | None) -> bool:
    return found is not None and isclose(
        published, found, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE
    )
