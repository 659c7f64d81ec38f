"""Who did what, and when. The events are each study's timeline, and the audit trail."""

import time
from dataclasses import dataclass

from dicom_node.ledger.database import Ledger

NODE = "node"
"""The actor of what the node does by itself."""

FORMER_PATIENT = "had the patient ID"
"""The action whose detail is an ID that a study has had before. `forget` looks for it."""

_SAME_VIEW_S = 300  # A page that reloads itself within this time is one view.


@dataclass(frozen=True)
class EventRow:
    """One line of the audit trail."""

    id: int
    at: float
    study_id: int | None
    actor: str
    action: str
    detail: str


def record(
    ledger: Ledger, study_id: int | None, action: str, detail: str = "", actor: str = NODE
) -> None:
    """Add an event to the audit trail, and to the timeline of the study if one is named."""
    # The subquery gives NULL for a study that was erased while the caller was busy with it.
    ledger.run(
        """INSERT INTO events (at, study_id, actor, action, detail)
           VALUES (?, (SELECT id FROM studies WHERE id = ?), ?, ?, ?)""",
        *(time.time(), study_id, actor, action, detail),
    )


def record_view(ledger: Ledger, study_id: int | None, action: str, detail: str, actor: str) -> None:
    """Record that somebody looked at a page, unless the trail's last minutes already say so."""
    if not ledger.value(
        """SELECT 1 FROM (SELECT * FROM events WHERE study_id IS ? ORDER BY id DESC LIMIT 50)
           WHERE abs(at - ?) < ? AND action = ? AND detail = ? AND actor = ?""",
        *(study_id, time.time(), _SAME_VIEW_S, action, detail, actor),
    ):
        record(ledger, study_id, action, detail, actor)


def first_seen_at(ledger: Ledger, study_id: int) -> float:
    """Return the time of the study's first event, or the present if it has none."""
    sql = "SELECT at FROM events WHERE study_id = ? ORDER BY id LIMIT 1"
    return ledger.value(sql, study_id) or time.time()


def timeline(ledger: Ledger, study_id: int, limit: int) -> list[EventRow]:
    """Return a study's events, newest first."""
    sql = "SELECT * FROM events WHERE study_id = ? ORDER BY id DESC LIMIT ?"
    return ledger.rows(EventRow, sql, study_id, limit)


def audit_trail(ledger: Ledger, limit: int, offset: int) -> list[EventRow]:
    """Return a page of all events, newest first."""
    sql = "SELECT * FROM events ORDER BY id DESC LIMIT ? OFFSET ?"
    return ledger.rows(EventRow, sql, limit, offset)
