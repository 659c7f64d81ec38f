"""The newest copy of each received instance, and the series that the instances form."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from dicom_node.ledger.database import Ledger


@dataclass(frozen=True)
class InstanceRow:
    """An instance, and where its bytes lie in the spool."""

    study_id: int
    sop_uid: str
    series_uid: str
    segment: str
    start: int
    size: int
    digest: str
    header: str  # As `Header.to_json` wrote it
    has_moved: bool = False  # It has since been sent as part of another study.


@dataclass(frozen=True)
class SeriesRow:
    """How a series has arrived."""

    study_id: int
    uid: str
    received_at: float  # When its last instance came, by the steady clock
    corrected: bool  # An instance of it has been replaced by a different one.


def put(ledger: Ledger, instance: InstanceRow) -> str | None:
    """Keep this copy of an instance, and return the digest of the copy that it replaces."""
    sql = "SELECT digest FROM instances WHERE study_id = ? AND sop_uid = ? AND NOT has_moved"
    replaced = ledger.value(sql, instance.study_id, instance.sop_uid)
    ledger.run(
        """INSERT INTO instances VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE
           SET series_uid = ?3, segment = ?4, start = ?5, size = ?6, digest = ?7, header = ?8,
               has_moved = ?9""",
        *vars(instance).values(),
    )
    return replaced


def copies(ledger: Ledger, sop_uids: Collection[str]) -> list[InstanceRow]:
    """Return the instances with these UIDs, in whichever study they last came."""
    sql = """SELECT instances.* FROM json_each(?) CROSS JOIN instances ON sop_uid = value
             WHERE NOT has_moved"""
    return ledger.rows(InstanceRow, sql, json.dumps(list(sop_uids)))


def of_study(ledger: Ledger, study_id: int) -> list[InstanceRow]:
    """Return a study's instances in the order in which they first came."""
    sql = "SELECT * FROM instances WHERE study_id = ? ORDER BY rowid"
    return ledger.rows(InstanceRow, sql, study_id)


def series_by_instance(ledger: Ledger, study_id: int) -> dict[str, str]:
    """Return the series UID of each of a study's instances, by SOP instance UID."""
    return ledger.pairs("SELECT sop_uid, series_uid FROM instances WHERE study_id = ?", study_id)


def count_in_series(ledger: Ledger, study_id: int, series_uid: str) -> int:
    """Return how many instances of a series have come."""
    sql = "SELECT count(*) FROM instances WHERE study_id = ? AND series_uid = ?"
    return ledger.value(sql, study_id, series_uid)


def has_uid(ledger: Ledger, study_id: int, uid: str) -> bool:
    """Tell whether the study has the instance with this UID, or any of the series with it."""
    sql = "SELECT 1 FROM instances WHERE study_id = ? AND ? IN (sop_uid, series_uid)"
    return bool(ledger.value(sql, study_id, uid))


def note_series_arrival(ledger: Ledger, study_id: int, uid: str, is_correction: bool) -> None:
    """Record that instances of a series have just come."""
    ledger.run(
        """INSERT INTO series VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
           SET received_at = ?3, corrected = corrected OR ?4""",
        *(study_id, uid, ledger.now(), is_correction),
    )


def series_of_study(ledger: Ledger, study_id: int) -> list[SeriesRow]:
    """Return how each of a study's series has arrived."""
    return ledger.rows(SeriesRow, "SELECT * FROM series WHERE study_id = ?", study_id)


def delete_of_study(ledger: Ledger, study_id: int) -> None:
    """Forget a study's instances and series. Their files are the caller's to remove."""
    for table in ("instances", "series"):
        ledger.run(f"DELETE FROM {table} WHERE study_id = ?", study_id)
