"""Who did what, and when. The events are each study's timeline, and the audit trail."""

import json
import time
from dataclasses import dataclass

from dicom_node.ledger.database import Ledger

NODE = "node"
"""The actor of what the node does by itself."""

SEARCHED = "searched"
"""The only action without a study whose detail may name a patient. `forget` blanks it."""

_SAME_EVENT_S = 300  # What is repeated within this time, such as a page's refresh, is one event.


@dataclass(frozen=True)
class EventRow:
    """One line of the audit trail."""

    id: int
    at: float
    study_id: int | None
    actor: str
    action: str
    detail: str
    times: int  # How often it happened within a few minutes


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
        *(study_id, time.time(), _SAME_EVENT_S, action, detail, actor),
    ):
        record(ledger, study_id, action, detail, actor)


def record_repeated(
    ledger: Ledger, study_id: int, action: str, detail: str, actor: str = NODE
) -> None:
    """Record an event that may come with every image, or count it on its last line.

    It gets a new line after a few minutes, and after anything has come of the study.
    """
    if not ledger.run(
        """UPDATE events SET times = times + 1 WHERE id = (
               SELECT max(id) FROM events
               WHERE study_id = ?1 AND action = ?2 AND detail = ?3 AND actor = ?4
                   AND abs(at - ?5) < ?6 AND id > (
                       SELECT coalesce(max(id), 0) FROM events WHERE study_id = ?1
                           AND action NOT IN (?2, 'sent', 'viewed', 'waits', 'requested')))""",
        *(study_id, action, detail, actor, time.time(), _SAME_EVENT_S),
    ):
        record(ledger, study_id, action, detail, actor)


def first_seen_at(ledger: Ledger, study_id: int) -> float:
    """Return the time of the study's first event, or the present if it has none."""
    sql = "SELECT at FROM events WHERE study_id = ? ORDER BY id LIMIT 1"
    return ledger.value(sql, study_id) or time.time()


def timeline(ledger: Ledger, study_id: int, limit: int, offset: int = 0) -> list[EventRow]:
    """Return a page of a study's events, newest first."""
    sql = "SELECT * FROM events WHERE study_id = ? ORDER BY id DESC LIMIT ? OFFSET ?"
    return ledger.rows(EventRow, sql, study_id, limit, offset)


def record_models(ledger: Ledger, installed: dict[str, str], actor: str) -> None:
    """Record how the installed models, each described under its name, differ from the last time."""
    with ledger.transaction():
        known = json.loads(ledger.value("SELECT models FROM node"))
        for name in sorted(known.keys() - installed.keys()):
            record(ledger, None, "removed a model", f"{name}, {known[name]}", actor)
        for name, what in installed.items():
            if what != known.get(name):
                action = "replaced a model" if name in known else "installed a model"
                record(ledger, None, action, f"{name}, {what}", actor)
        if installed != known:
            ledger.run("UPDATE node SET models = ?", installed)
