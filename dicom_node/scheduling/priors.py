"""Finds out whether a patient has an earlier scan, for `serve` and `analyze` alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from dicom_node.ledger import studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.studies import StudyRow
from inference.pipeline import EARLIER_SCAN, all_routes


@dataclass(frozen=True)
class RoutedStudy:
    """A patient's study that takes a route."""

    route: str
    patient: str  # Stands for the patient's ID and issuer; empty without an ID
    study_uid: str
    date: str  # ISO 8601, or empty

    @classmethod
    def of(cls, route: str, study: StudyRow) -> "RoutedStudy":
        """Describe a study in the ledger that takes `route`."""
        return cls(route, study.patient_key, study.uid, study.date)


def earlier_scans(scan: RoutedStudy, others: Iterable[RoutedStudy]) -> list[RoutedStudy]:
    """Return the same patient's studies on the same route that are, or may be, before `scan`.

    The order of arrival plays no part. A study of the same day is not earlier, since no treatment
    lies between the two. Where a date is missing, either study may be the earlier one.
    """
    if not scan.patient or EARLIER_SCAN not in all_routes()[scan.route].inputs:
        return []
    return [
        other
        for other in others
        if (other.route, other.patient) == (scan.route, scan.patient)
        and other.study_uid != scan.study_uid
        and (not other.date or not scan.date or other.date < scan.date)
    ]


def has_earlier_scan(ledger: Ledger, study: StudyRow, route: str) -> bool:
    """Tell whether the ledger has an earlier scan for a study that takes `route`."""
    others = studies.of_patient(ledger, study.patient_key, route)
    candidates = (RoutedStudy.of(route, other) for other in others)
    return bool(earlier_scans(RoutedStudy.of(route, study), candidates))


def replan_dependants(ledger: Ledger, study: StudyRow) -> None:
    """Have the patient's other studies planned again if `study` could be their earlier scan."""
    for route in all_routes().values():
        if EARLIER_SCAN in route.inputs:
            for other in studies.of_patient(ledger, study.patient_key, route.name):
                if other.id != study.id and other.has_files:
                    studies.plan_within(ledger, other.id)
