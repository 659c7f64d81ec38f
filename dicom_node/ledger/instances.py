"""The newest copy of each received instance."""

from dicom_node.ledger.database import Ledger
from dicom_node.spool.location import Location
from dicom_node.spool.segments import FOLDER


def locations(ledger: Ledger, study_id: int) -> dict[str, Location]:
    sql = "SELECT sop_uid, segment, start, size, digest FROM instances WHERE study_id = ?"
    return {
        uid: Location(f"{ledger.data_dir}/{FOLDER}/{segment}", start, size, digest)
        for uid, segment, start, size, digest in ledger.rows(sql, study_id)
    }


def series_of(ledger: Ledger, study_id: int, sop_uid: str) -> str:
    sql = "SELECT series_uid FROM instances WHERE study_id = ? AND sop_uid = ?"
    return ledger.value(sql, study_id, sop_uid)


def holds(ledger: Ledger, study_id: int, uid: str) -> bool:
    """Whether the study has this instance, or some of this series."""
    sql = "SELECT 1 FROM instances WHERE study_id = ? AND ? IN (sop_uid, series_uid)"
    return bool(ledger.value(sql, study_id, uid))


def is_arriving(ledger: Ledger, study_id: int) -> bool:
    return bool(ledger.value("SELECT 1 FROM segments WHERE study_id = ? AND NOT closed", study_id))
