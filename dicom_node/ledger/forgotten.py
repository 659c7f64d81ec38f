"""What an earlier ledger knew, after it was lost or replaced by an older copy."""

import json
from dataclasses import astuple, dataclass

from dicom_node.ledger.database import Ledger


@dataclass(frozen=True)
class ForgottenRow:
    """A revision that the journal names and the ledger lacks. A destination may have it."""

    uid_seed: str
    study_key: str  # A digest of the study's UID
    slot_key: str  # A digest of that UID and the slot
    route: str
    number: int
    objects: list[list[str]]  # The SOP class, SOP instance and series UID of each


def add(ledger: Ledger, row: ForgottenRow) -> bool:
    """Keep a forgotten revision, and tell whether it is new."""
    *fields, objects = astuple(row)
    sql = "INSERT OR IGNORE INTO forgotten VALUES (?, ?, ?, ?, ?, ?)"
    return bool(ledger.run(sql, *fields, json.dumps(objects)))


def of_study(ledger: Ledger, study_key: str) -> list[ForgottenRow]:
    """Return a study's forgotten revisions, lowest number first."""
    sql = "SELECT * FROM forgotten WHERE study_key = ? ORDER BY number"
    return ledger.rows(ForgottenRow, sql, study_key)


def delete_of_study(ledger: Ledger, study_key: str) -> None:
    """Delete a study's forgotten revisions."""
    ledger.run("DELETE FROM forgotten WHERE study_key = ?", study_key)


def note_first_start(ledger: Ledger) -> bool:
    """Record that a node serves from this ledger, and tell whether it is the first to do so."""
    return bool(ledger.run("UPDATE node SET has_served = 1 WHERE NOT has_served"))


def study_uids(ledger: Ledger) -> dict[int, str]:
    """Return the UID of each study, by its number."""
    return ledger.pairs("SELECT id, uid FROM studies")
