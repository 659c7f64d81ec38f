"""Reads the events as an audit trail: each with the patient whom its study had at the time."""

from dataclasses import dataclass

from dicom_node.ledger import search
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.events import EventRow

_NEWEST = 2**63 - 1
_ESCAPES = str.maketrans({sign: f"!{sign}" for sign in "!%_"})


@dataclass(frozen=True)
class AuditQuery:
    """Which events to return. An empty field leaves none out."""

    patient: str = ""  # Words to search for in a study, under its present or any former patient
    actor: str = ""  # A part of the name of a user, sender or destination
    since: float | None = None
    until: float | None = None


@dataclass(frozen=True)
class AuditRow(EventRow):
    """An event with its patient, whose fields are empty if it concerns no study."""

    patient_id: str
    patient_name: str


def trail(
    ledger: Ledger, query: AuditQuery, limit: int, offset: int = 0, before_id: int = _NEWEST
) -> list[AuditRow]:
    """Return a page of the events that match a query and precede `before_id`, newest first."""
    tests, values = ["id < ?"], list[object]([before_id])
    for test, value in (
        ("at >= ?", query.since),
        ("at < ?", query.until),
        ("actor LIKE ? ESCAPE '!'", query.actor and f"%{query.actor.translate(_ESCAPES)}%"),
    ):
        if value:
            tests.append(test)
            values.append(value)
    if query.patient:
        now, formerly = search.matching(query.patient), search.matching(query.patient, "NULL")
        tests.append(
            f"""study_id IN (SELECT id FROM studies WHERE {now.sql}
                UNION ALL SELECT study_id FROM former_patients WHERE {formerly.sql})"""
        )
        values += [*now.values, *formerly.values]
    return ledger.rows(
        AuditRow,
        f"""SELECT events.*,
                coalesce(former.patient_id, studies.patient_id, '') AS patient_id,
                coalesce(former.patient_name, studies.patient_name, '') AS patient_name
            FROM events LEFT JOIN studies ON studies.id = events.study_id
                LEFT JOIN former_patients AS former ON former.id = (
                    SELECT min(id) FROM former_patients
                    WHERE study_id = events.study_id AND last_event_id >= events.id)
            WHERE events.id IN (
                SELECT id FROM events WHERE {" AND ".join(tests)} ORDER BY id DESC LIMIT ? OFFSET ?)
            ORDER BY events.id DESC""",
        *(*values, limit, offset),
    )
