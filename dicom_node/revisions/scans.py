"""Stores each current revision's kept scan, and finds those that a job is compared with."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from dataclasses import dataclass

from dicom_node.ledger import jobs, scans, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.jobs import JobRow
from dicom_node.ledger.revisions import RevisionRow
from dicom_node.ledger.scans import PatientScan, ScanRow
from dicom_node.revisions.digests import digest
from dicom_node.runtime.disk import make_folder, write_file
from inference.pipeline import EARLIER_SCAN, all_routes


@dataclass(frozen=True)
class ScanIdentity:
    """Whose scan it is, and of which day. What the header leaves out is empty."""

    patient_id: str
    issuer: str
    birth_date: str
    sex: str  # M or F
    date: str  # ISO 8601


@dataclass(frozen=True)
class KeptScan:
    """What a job wants kept of its scan, as `jobs/kept.py` packs it."""

    identity: ScanIdentity
    digest: str  # Of the identity and the record, which are all that later scans depend on
    data: bytes


@dataclass(frozen=True)
class History:
    """The kept scans that a job is given."""

    earlier: tuple[bytes, ...] = ()  # The oldest comes first.
    damaged_dates: tuple[str, ...] = ()  # Of earlier scans whose files cannot be read
    key: str = ""  # Changes whenever the earlier scans do.
    own: bytes = b""  # The job's own scan, if it only compares that again


def standing_scans(ledger: Ledger, patient_key: str) -> list[PatientScan]:
    """Return a patient's kept scans, the oldest first, but for those whose route has ended."""
    routes = all_routes()

    def is_routed(scan: PatientScan) -> bool:
        if job := jobs.by_slot(ledger, scan.study_id).get(scan.slot):
            return job.is_routed and job.route == scan.route
        # New instances have cancelled its job, and the study is yet to be planned again.
        decisions = studies.get(ledger, scan.study_id).decisions
        return any(note["route"] == scan.route for note in decisions)

    return [s for s in scans.of_patient(ledger, patient_key) if s.route in routes and is_routed(s)]


def scans_before(standing: list[PatientScan], route: str, date: str) -> list[PatientScan]:
    """Return those of a patient's scans with which a scan of this route and day is compared."""
    routes = all_routes()
    return [
        scan
        for scan in standing
        if routes[scan.route].family == routes[route].family and "" < scan.date < date
    ]


def history_key(earlier: list[PatientScan]) -> str:
    """Return a digest of some earlier scans, which is empty if there are none."""
    return digest([scan.digest for scan in earlier]) if earlier else ""


def history_of(ledger: Ledger, job: JobRow, with_own: bool) -> History:
    """Read the kept scans for a job that is about to run."""
    if EARLIER_SCAN not in all_routes()[job.route].inputs:
        return History()
    study = studies.get(ledger, job.study_id)
    standing = standing_scans(ledger, study.patient_key)
    earlier = scans_before(standing, job.route, study.date)
    files = [(scan, _read(ledger, scan)) for scan in earlier]
    own = (s for s in standing if with_own and (s.study_id, s.slot) == (job.study_id, job.slot))
    return History(
        tuple(data for _, data in files if data),
        tuple(scan.date for scan, data in files if not data),
        history_key(earlier),
        b"".join(_read(ledger, scan) for scan in own),
    )


def has_whole_scan(ledger: Ledger, revision: RevisionRow) -> bool:
    """Tell whether a revision has a kept scan that can be read."""
    scan = scans.of_revision(ledger, revision.id)
    return bool(scan and _read(ledger, scan))


def _read(ledger: Ledger, scan: ScanRow) -> bytes:
    """Return a kept scan's bytes, or none if its file is missing or damaged."""
    with suppress(FileNotFoundError):
        data = scans.file_path(ledger, scan.study_id, scan.file).read_bytes()
        if _file_name(data) == scan.file:
            return data
    return b""


def _file_name(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()[:32]}.scan"


def store_scan(
    ledger: Ledger, revision: RevisionRow, kept: KeptScan | None, key: str, is_changed: bool
) -> None:
    """Keep a job's scan with the slot's current revision, and note what it was compared with.

    Unless the job has changed the revision, the scan that it has stays, if that is whole. Call
    this in the transaction that publishes the job's result.
    """
    study_id, before = revision.study_id, scans.of_revision(ledger, revision.id)
    is_mended = bool(kept and before and not _read(ledger, before))
    if is_mended:  # Later scans may have been compared without it.
        for scan in scans.of_patient(ledger, studies.get(ledger, study_id).patient_key):
            scans.set_compared_with(ledger, scan.revision_id, "")
    if is_changed or is_mended or (kept and not before):
        scans.discard(ledger, study_id, revision.slot)
        if kept:
            path = scans.file_path(ledger, study_id, _file_name(kept.data))
            make_folder(path.parent.parent)
            make_folder(path.parent)
            write_file(path, [kept.data])
            patient_key = digest(ledger.salt, kept.identity.patient_id, kept.identity.issuer)
            scans.put(
                ledger, ScanRow(revision.id, study_id, patient_key, path.name, kept.digest, key)
            )
    scans.set_compared_with(ledger, revision.id, key)
    patients_scans = scans.of_patient(ledger, studies.get(ledger, study_id).patient_key)
    if key or any(scan.study_id != study_id for scan in patients_scans):
        studies.plan_within(ledger, study_id)  # The planner then sees to what depends on it.
