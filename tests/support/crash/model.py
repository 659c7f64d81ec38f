"""What a PACS should end with, given what senders and users did. It uses no code of the node."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from pydicom import Dataset, uid

from tests.support.studies import text


@dataclass(frozen=True)
class Ban:
    """A span of a PACS's arrivals in which it must get no new object of some kind."""

    why: str
    start: int  # How many objects the PACS had by then
    allowed: int  # 1 if an object could already be on its way, else 0
    patient: str | None = None  # Only this patient's objects are banned; None bans all reports.
    end: int | None = None


@dataclass
class Truth:
    """What is true of one study, as its sender last said."""

    uid: str
    patient: str
    weight_kg: int
    is_fdg: bool = True
    has_moved: bool = False  # Its instances have all been sent again as part of another study.
    bans: list[Ban] = field(default_factory=list)


def judge(truth: Truth, arrivals: list[Dataset]) -> list[str]:
    """Return what is wrong with the objects that the PACS got for a study, in their order."""
    first_copies: dict[str, tuple[int, Dataset]] = {}
    problems = []
    for place, one in enumerate(arrivals):
        if one.StudyInstanceUID != truth.uid:
            continue
        if first_copies.setdefault(one.SOPInstanceUID, (place, one))[1] != one:
            problems.append("two different objects share a UID")
    results = [one for _, one in first_copies.values()]
    for ban in truth.bans:
        banned = [one for place, one in first_copies.values() if _is_banned(ban, place, one)]
        if truth.has_moved and ban.patient == truth.patient and any(map(_is_decline, banned[-1:])):
            banned.pop()  # The page that retracts the old study's report can only be filed there.
        if len(banned) > ban.allowed:
            problems.append(f"{len(banned)} objects came {ban.why}")
    problems += _faults_in_numbering(results) + _faults_in_current(truth, results)
    history = [f"{one.PatientID} {one.SeriesDescription}" for one in results]
    return [f"{truth}: {problem}; the PACS got {history}" for problem in problems]


def _is_banned(ban: Ban, place: int, one: Dataset) -> bool:
    is_in_span = ban.start <= place and (ban.end is None or place < ban.end)
    return is_in_span and (one.PatientID == ban.patient if ban.patient else not _is_decline(one))


def _faults_in_numbering(results: list[Dataset]) -> list[str]:
    """Require that revisions come in their order, and that no two results share a number."""
    problems = []
    if (numbers := [*map(_revision, results)]) != sorted(numbers):
        problems.append("an older revision came after a newer one")
    for number, same in groupby(sorted(results, key=_revision), _revision):
        series = {(one.SeriesNumber, one.SeriesInstanceUID) for one in same}
        if len(series) != len(dict(series)):
            problems.append(f"two results are both revision {number}")
    return problems


def _faults_in_current(truth: Truth, results: list[Dataset]) -> list[str]:
    """Require that the highest revision is the one whole, right report, or retracts any report."""
    newest = max(map(_revision, results), default=0)
    current = [one for one in results if _revision(one) == newest]
    if truth.has_moved or not truth.is_fdg:
        return [] if all(map(_is_decline, current)) else ["a report stands that should not"]
    classes = sorted(one.SOPClassUID for one in current)
    if classes != sorted([uid.SecondaryCaptureImageStorage, uid.ComprehensiveSRStorage]):
        return ["the current result is not one whole report"]
    (report,) = (one for one in current if one.Modality == "SR")
    if {one.PatientID for one in current} != {truth.patient}:
        return ["the current result is another patient's"]
    if f"weighs {truth.weight_kg} kg" not in text(report):
        return ["the current result has the wrong number"]
    return []


def _revision(result: Dataset) -> int:
    """Return the revision that a reader sees in a result's series description."""
    found = re.search(r"\br(\d+)\b", result.SeriesDescription)
    return int(found[1]) if found else 1


def _is_decline(result: Dataset) -> bool:
    return "DECLINED" in result.SeriesDescription
