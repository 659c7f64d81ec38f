"""The spool's segment files, and how far the ledger has indexed each."""

from dataclasses import dataclass

from dicom_node.ledger.database import Ledger
from dicom_node.ledger.studies import HAS_NO_OPEN_JOB

_IS_IN_USE = "(quarantined OR EXISTS (SELECT 1 FROM instances WHERE segment = name))"


@dataclass(frozen=True)
class SegmentRow:
    """One file of the spool, with what one association sent of one study."""

    name: str
    study_id: int
    indexed_bytes: int
    closed: bool  # Nothing more will be added to it.
    quarantined: int  # How many of its instances could not be entered


def by_name(ledger: Ledger) -> dict[str, SegmentRow]:
    """Return all segments that the ledger knows."""
    return {row.name: row for row in ledger.rows(SegmentRow, "SELECT * FROM segments")}


def names_of_study(ledger: Ledger, study_id: int) -> list[str]:
    """Return the names of a study's segments."""
    return ledger.column("SELECT name FROM segments WHERE study_id = ?", study_id)


def note_indexed(ledger: Ledger, name: str, study_id: int, indexed_bytes: int) -> bool:
    """Record how far a segment is indexed, and tell whether the segment is new."""
    if ledger.run("UPDATE segments SET indexed_bytes = ? WHERE name = ?", indexed_bytes, name):
        return False
    ledger.insert("segments", name=name, study_id=study_id, indexed_bytes=indexed_bytes)
    return True


def close(ledger: Ledger, name: str) -> None:
    """Record that nothing more will be added to a segment."""
    ledger.run("UPDATE segments SET closed = 1 WHERE name = ?", name)


def has_open(ledger: Ledger, study_id: int) -> bool:
    """Tell whether an association is still sending the study."""
    return bool(ledger.value("SELECT 1 FROM segments WHERE study_id = ? AND NOT closed", study_id))


def note_quarantined(ledger: Ledger, name: str) -> None:
    """Count an instance of a segment that could not be entered."""
    ledger.run("UPDATE segments SET quarantined = quarantined + 1 WHERE name = ?", name)


def quarantined_by_study(ledger: Ledger) -> dict[int, int]:
    """Return how many quarantined instances each study has, for those that have any."""
    sql = "SELECT study_id, sum(quarantined) FROM segments WHERE quarantined GROUP BY study_id"
    return ledger.pairs(sql)


def is_in_use(ledger: Ledger, name: str) -> bool:
    """Tell whether a segment holds the newest copy of any instance, or a quarantined one."""
    return bool(ledger.value(f"SELECT {_IS_IN_USE} FROM segments WHERE name = ?", name))


def superseded(ledger: Ledger, active_since: float) -> list[str]:
    """Return the segments whose instances have all come again, and that no job may be reading."""
    return ledger.column(
        f"""SELECT name FROM studies JOIN segments ON study_id = studies.id
            WHERE has_files AND active_at > ? AND closed AND {HAS_NO_OPEN_JOB}
                AND NOT {_IS_IN_USE}""",
        active_since,
    )


def delete(ledger: Ledger, name: str) -> None:
    """Forget a segment. Its file is the caller's to remove."""
    ledger.run("DELETE FROM segments WHERE name = ?", name)
