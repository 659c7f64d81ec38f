"""The records that revisions keep of their scans, for comparisons. Retention removes none."""

from dataclasses import dataclass
from pathlib import Path

from dicom_node.ledger import trash
from dicom_node.ledger.database import Ledger


@dataclass(frozen=True)
class ScanRow:
    """The kept scan of a slot's current revision."""

    revision_id: int
    study_id: int
    patient_key: str  # As a study's
    file: str  # Its name is the checksum of its bytes.
    digest: str  # Of the record alone, which is all that later scans depend on
    compared_with: str  # A digest of the earlier scans that it was last compared with


@dataclass(frozen=True)
class PatientScan(ScanRow):
    """A kept scan, with what its revision and its study say of it."""

    slot: str
    route: str
    date: str  # ISO 8601, or empty


def of_revision(ledger: Ledger, revision_id: int) -> ScanRow | None:
    """Return a revision's kept scan, if it has one."""
    return ledger.row(ScanRow, "SELECT * FROM scans WHERE revision_id = ?", revision_id)


def of_patient(ledger: Ledger, patient_key: str) -> list[PatientScan]:
    """Return the kept scans of the studies that are still this patient's, the oldest first."""
    return ledger.rows(
        PatientScan,
        """SELECT scans.*, slot, route, date FROM studies
           JOIN scans ON scans.study_id = studies.id AND scans.patient_key = studies.patient_key
           JOIN revisions ON revisions.id = revision_id
           WHERE studies.patient_key = ?1 AND ?1 != '' ORDER BY date, uid, slot""",
        patient_key,
    )


def put(ledger: Ledger, scan: ScanRow) -> None:
    """Enter the kept scan of a revision that has none."""
    ledger.insert("scans", **vars(scan))
    ledger.run("DELETE FROM trash WHERE path = ?", f"{_folder(scan.study_id)}/{scan.file}")


def set_compared_with(ledger: Ledger, revision_id: int, digest: str) -> None:
    """Record with which earlier scans a revision's scan has been compared."""
    ledger.run("UPDATE scans SET compared_with = ? WHERE revision_id = ?", digest, revision_id)


def discard(ledger: Ledger, study_id: int, slot: str) -> None:
    """Delete the kept scan of any revision in a slot, and put its file in the trash."""
    in_slot = "revision_id IN (SELECT id FROM revisions WHERE study_id = ? AND slot = ?)"
    for file in ledger.column(f"SELECT file FROM scans WHERE {in_slot}", study_id, slot):
        trash.put(ledger, _folder(study_id), file)
    ledger.run(f"DELETE FROM scans WHERE {in_slot}", study_id, slot)


def file_path(ledger: Ledger, study_id: int, file: str) -> Path:
    """Return the path of a kept scan's file."""
    return ledger.data_dir / _folder(study_id) / file


def paths_in_use(ledger: Ledger) -> set[str]:
    """Return the path of each kept scan within the data folder."""
    return {
        f"{_folder(row.study_id)}/{row.file}" for row in ledger.rows(ScanRow, "SELECT * FROM scans")
    }


def discard_folder(ledger: Ledger, study_id: int) -> None:
    """Put all files of a study's own folder in the trash, whether or not a row names them."""
    for path in (ledger.data_dir / _folder(study_id)).glob("*"):
        trash.put(ledger, _folder(study_id), path.name)


def _folder(study_id: int) -> str:
    return f"studies/{study_id}"
