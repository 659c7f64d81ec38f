"""The newest copy of each received instance."""

from dicom_node.ledger.database import Ledger
from dicom_node.receive.location import Location
from dicom_node.receive.spool import FOLDER


def locations(ledger: Ledger, study_id: int) -> dict[str, Location]:
    sql = "SELECT sop_uid, segment, start, size, digest FROM instances WHERE study_id = ?"
    return {
        uid: Location(f"{ledger.data_dir}/{FOLDER}/{segment}", start, size, digest)
        for uid, segment, start, size, digest in ledger.rows(sql, study_id)
    }


def is_arriving(ledger: Ledger, study_id: int) -> bool:
    return bool(ledger.value("SELECT 1 FROM segments WHERE study_id = ? AND NOT closed", study_id))
