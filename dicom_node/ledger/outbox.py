"""Which result objects each destination is owed."""

import time
from enum import StrEnum

from dicom_node.ledger import events
from dicom_node.ledger.database import Ledger, Row


class Sent(StrEnum):
    HELD = "held"  # Until somebody releases it
    PENDING = "pending"
    STORED = "stored"
    REFUSED = "refused"  # For good
    WITHDRAWN = "withdrawn"  # By somebody, or since it went out of date or its file was removed


SUPERSEDED = "superseded"
_UNSENT = (Sent.HELD, Sent.PENDING, Sent.REFUSED)
_ENTRIES = """SELECT outbox.*, o.kind, o.sop_class_uid, o.sop_uid, o.file, o.start, o.size,
                     r.route, r.number AS revision
              FROM outbox JOIN objects o ON o.id = object_id
                          JOIN revisions r ON r.id = o.revision_id"""


def add(ledger: Ledger, study_id: int, object_id: int, destination: str, state: Sent) -> None:
    ledger.insert(
        "outbox",
        object_id=object_id,
        study_id=study_id,
        destination=destination,
        state=state,
        due_at=time.time(),
    )


def due(ledger: Ledger, destination: str, limit: int) -> list[Row]:
    sql = f"{_ENTRIES} WHERE state = 'pending' AND destination = ? AND due_at <= ?"
    return ledger.rows(f"{sql} ORDER BY due_at, outbox.id LIMIT ?", destination, time.time(), limit)


def with_earlier(ledger: Ledger, destination: str, entries: list[Row]) -> list[Row]:
    """These, and all else that their studies have pending, in the order in which it was made."""
    studies = {entry["study_id"] for entry in entries}
    return [
        entry
        for study_id in sorted(studies)
        for entry in reversed(of_study(ledger, study_id))
        if (entry["state"], entry["destination"]) == (Sent.PENDING, destination)
    ]


def kept_back(ledger: Ledger, study_id: int, revision_id: int) -> dict[str, Sent]:
    """The destinations for which a revision's latest capture is held or withdrawn."""
    rows = ledger.rows(
        f"""{_ENTRIES} WHERE outbox.study_id = ? AND r.id = ? AND o.kind = 'capture'
            ORDER BY outbox.id""",
        study_id,
        revision_id,
    )
    states = {row["destination"]: Sent(row["state"]) for row in rows}
    return {name: state for name, state in states.items() if state in (Sent.HELD, Sent.WITHDRAWN)}


def has_stored_report(ledger: Ledger, study_id: int, slot: str) -> bool:
    sql = f"{_ENTRIES} WHERE outbox.study_id = ? AND slot = ? AND state = ? AND NOT declined"
    return bool(ledger.row(sql, study_id, slot, Sent.STORED))


def state_of(ledger: Ledger, entry_id: int) -> str:
    return ledger.value("SELECT state FROM outbox WHERE id = ?", entry_id)


def of_study(ledger: Ledger, study_id: int) -> list[Row]:
    return ledger.rows(f"{_ENTRIES} WHERE outbox.study_id = ? ORDER BY outbox.id DESC", study_id)


def in_state(ledger: Ledger, state: Sent, limit: int) -> list[Row]:
    return ledger.rows(f"{_ENTRIES} WHERE state = ? LIMIT ?", state, limit)


def unsettled(ledger: Ledger) -> list[Row]:
    """How many objects are held, pending or refused for each destination, and one reason."""
    return ledger.rows(
        """SELECT destination, state, count(*) AS objects, max(detail) AS detail FROM outbox
           WHERE state IN ('held', 'pending', 'refused') GROUP BY state, destination"""
    )


def release(ledger: Ledger, study_id: int, actor: str) -> None:
    sql = "UPDATE outbox SET state = 'pending', due_at = ? WHERE study_id = ? AND state = 'held'"
    with ledger.transaction():
        if count := ledger.run(sql, time.time(), study_id):
            events.record(ledger, study_id, "released", f"{count} objects", actor)


def withdraw(ledger: Ledger, study_id: int, actor: str) -> None:
    """Give up on all of the study's objects that no destination has stored yet."""
    sql = """UPDATE outbox SET state = 'withdrawn'
             WHERE study_id = ? AND state IN ('held', 'pending', 'refused')"""
    with ledger.transaction():
        if count := ledger.run(sql, study_id):
            events.record(ledger, study_id, "withdrew", f"{count} objects", actor)


def withdraw_superseded(ledger: Ledger, study_id: int, slot: str) -> None:
    """What is pending still goes, since its successor refers to it."""
    _withdraw_slot(ledger, study_id, slot, (Sent.HELD, Sent.REFUSED), SUPERSEDED)


def withdraw_out_of_date(ledger: Ledger, study_id: int, slot: str) -> int:
    """All that is unsent of a slot that routing no longer names."""
    return _withdraw_slot(ledger, study_id, slot, _UNSENT, "out of date")


def _withdraw_slot(
    ledger: Ledger, study_id: int, slot: str, states: tuple[Sent, ...], detail: str
) -> int:
    sql = """UPDATE outbox SET state = 'withdrawn', detail = ?4
             WHERE study_id = ?1 AND state = ?3 AND object_id IN (
                 SELECT o.id FROM objects o JOIN revisions r ON r.id = o.revision_id
                 WHERE r.study_id = ?1 AND r.slot = ?2)"""
    return sum(ledger.run(sql, study_id, slot, state, detail) for state in states)


def hurry(ledger: Ledger, destination: str) -> None:
    """End the back-off of all that waits for the destination."""
    sql = "UPDATE outbox SET due_at = ? WHERE state = 'pending' AND destination = ?"
    ledger.run(sql, time.time(), destination)


def retry(ledger: Ledger, study_id: int | None, actor: str) -> int:
    """Send again, at once, what is refused or waiting: of one study, or of all."""
    with ledger.transaction():
        count = ledger.run(
            """UPDATE outbox SET state = 'pending', tries = 0, refusals = 0, due_at = ?1
               WHERE state IN ('pending', 'refused') AND coalesce(study_id = ?2, 1)""",
            time.time(),
            study_id,
        )
        if count:
            events.record(ledger, study_id, "retried delivery", f"{count} objects", actor)
    return count
