"""Which result objects each destination is owed, and how their delivery stands."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from dicom_node.ledger import events
from dicom_node.ledger.database import Ledger


class DeliveryState(StrEnum):
    """How the delivery of one object to one destination stands."""

    HELD = "held"  # It waits until somebody releases it.
    PENDING = "pending"
    STORED = "stored"
    REFUSED = "refused"  # The destination will not take it, and it is no longer tried.
    WITHDRAWN = "withdrawn"  # Somebody stopped it, it went out of date, or its file was removed.


UNSENT = (DeliveryState.HELD, DeliveryState.PENDING, DeliveryState.REFUSED)
SUPERSEDED = "superseded"
"""The detail of an entry that was withdrawn because a newer revision came."""

_ENTRIES = """SELECT outbox.*, kind, sop_class_uid, sop_uid, file, start, size, route,
                     number AS revision
              FROM outbox JOIN objects ON objects.id = object_id
                          JOIN revisions ON revisions.id = revision_id"""


@dataclass(frozen=True)
class OutboxEntry:
    """One object that one destination is owed, with what the ledger knows of the object."""

    id: int
    object_id: int
    study_id: int
    destination: str
    state: DeliveryState
    tries: int
    refusals: int
    due_at: float  # When it is to be tried next
    detail: str  # The destination's last answer, or why it was withdrawn
    comment: str  # The destination's own words. They may name the patient: never log them.
    resumes_as: str  # If a user withdrew it, the state to which undoing that returns it
    transaction_uid: str  # Of the last request for storage commitment
    waited_s: float  # The sum of the pauses after answers that did not store it
    is_given_up: bool  # It was refused for so long that only a user can have it tried again.
    is_unanswered: bool  # It went out and no answer has come, so the destination may have it.
    needs_recall: bool  # The destination may have it, and is yet to learn that it should not.
    awaits_commitment: bool  # The destination has stored it, and is yet to commit to that.
    kind: str
    sop_class_uid: str
    sop_uid: str
    file: str | None
    start: int
    size: int
    route: str
    revision: int


@dataclass(frozen=True)
class Backlog:
    """How many objects for one destination are in one state, with one of their reasons."""

    destination: str
    state: DeliveryState
    objects: int
    detail: str


def add(
    ledger: Ledger, study_id: int, object_id: int, destination: str, state: DeliveryState
) -> None:
    """Record that a destination is owed an object."""
    ledger.insert(
        "outbox",
        object_id=object_id,
        study_id=study_id,
        destination=destination,
        state=state,
        due_at=time.time(),
    )


def update(ledger: Ledger, entry_id: int, **fields: object) -> None:
    """Set an entry's state, tries, refusals, due time or detail."""
    ledger.update("outbox", entry_id, **fields)


def due(ledger: Ledger, destination: str, limit: int) -> list[OutboxEntry]:
    """Return the entries that should be sent to a destination now, the longest overdue first."""
    sql = f"""{_ENTRIES} WHERE state = 'pending' AND destination = ? AND due_at <= ?
              ORDER BY due_at, outbox.id LIMIT ?"""
    return ledger.rows(OutboxEntry, sql, destination, time.time(), limit)


def pending_of_studies(
    ledger: Ledger, destination: str, study_ids: Iterable[int]
) -> list[OutboxEntry]:
    """Return all that these studies have pending, due or not, in the order it was made."""
    return [
        entry
        for study_id in sorted(set(study_ids))
        for entry in reversed(of_study(ledger, study_id))
        if (entry.state, entry.destination) == (DeliveryState.PENDING, destination)
    ]


def of_study(ledger: Ledger, study_id: int) -> list[OutboxEntry]:
    """Return all of a study's entries, newest first."""
    sql = f"{_ENTRIES} WHERE outbox.study_id = ? ORDER BY outbox.id DESC"
    return ledger.rows(OutboxEntry, sql, study_id)


def in_state(ledger: Ledger, state: DeliveryState, limit: int) -> list[OutboxEntry]:
    """Return up to `limit` entries that are in a state."""
    return ledger.rows(OutboxEntry, f"{_ENTRIES} WHERE state = ? LIMIT ?", state, limit)


def state_of(ledger: Ledger, entry_id: int) -> DeliveryState:
    """Return an entry's present state."""
    return DeliveryState(ledger.value("SELECT state FROM outbox WHERE id = ?", entry_id))


def backlog(ledger: Ledger) -> list[Backlog]:
    """Count the held, pending and refused objects of each destination."""
    return ledger.rows(
        Backlog,
        """SELECT destination, state, count(*) AS objects, max(detail) AS detail FROM outbox
           WHERE state IN ('held', 'pending', 'refused') GROUP BY state, destination""",
    )


def kept_back(ledger: Ledger, study_id: int, revision_id: int) -> dict[str, DeliveryState]:
    """Return the destinations for which a revision's latest capture is held or withdrawn."""
    sql = f"""{_ENTRIES} WHERE outbox.study_id = ? AND revision_id = ? AND kind = 'capture'
              ORDER BY outbox.id"""
    states = {
        entry.destination: entry.state
        for entry in ledger.rows(OutboxEntry, sql, study_id, revision_id)
    }
    kept = (DeliveryState.HELD, DeliveryState.WITHDRAWN)
    return {name: state for name, state in states.items() if state in kept}


def has_stored_report(ledger: Ledger, study_id: int, slot: str) -> bool:
    """Tell whether any destination has stored numbers from this slot, of whichever revision."""
    sql = f"{_ENTRIES} WHERE outbox.study_id = ? AND slot = ? AND state = 'stored' AND NOT declined"
    return bool(ledger.value(sql, study_id, slot))


def release(ledger: Ledger, study_id: int, actor: str) -> None:
    """Let a study's held objects be sent."""
    sql = "UPDATE outbox SET state = 'pending', due_at = ? WHERE study_id = ? AND state = 'held'"
    with ledger.transaction():
        if count := ledger.run(sql, time.time(), study_id):
            events.record(ledger, study_id, "released", f"{count} objects", actor)


def withdraw(ledger: Ledger, study_id: int, actor: str) -> None:
    """Give up on all of a study's objects that are not yet stored."""
    sql = """UPDATE outbox SET state = 'withdrawn'
             WHERE study_id = ? AND state IN ('held', 'pending', 'refused')"""
    with ledger.transaction():
        if count := ledger.run(sql, study_id):
            events.record(ledger, study_id, "withdrew", f"{count} objects", actor)


def withdraw_superseded(ledger: Ledger, study_id: int, slot: str) -> None:
    """Withdraw a slot's held and refused objects, now that it gets a newer revision.

    Pending objects are still sent, since the newer revision refers to them.
    """
    _withdraw_slot(ledger, study_id, slot, (DeliveryState.HELD, DeliveryState.REFUSED), SUPERSEDED)


def withdraw_out_of_date(ledger: Ledger, study_id: int, slot: str) -> int:
    """Withdraw all unsent objects of a slot that routing no longer names, and count them."""
    return _withdraw_slot(ledger, study_id, slot, UNSENT, "out of date")


def _withdraw_slot(
    ledger: Ledger, study_id: int, slot: str, states: Iterable[DeliveryState], detail: str
) -> int:
    """Withdraw a slot's objects that are in one of `states`, and count them."""
    sql = """UPDATE outbox SET state = 'withdrawn', detail = ?4
             WHERE study_id = ?1 AND state = ?3 AND object_id IN (
                 SELECT objects.id FROM objects JOIN revisions ON revisions.id = revision_id
                 WHERE revisions.study_id = ?1 AND slot = ?2)"""
    return sum(ledger.run(sql, study_id, slot, state, detail) for state in states)


def end_back_off(ledger: Ledger, destination: str) -> None:
    """Make all that is pending for a destination due now."""
    sql = "UPDATE outbox SET due_at = ? WHERE state = 'pending' AND destination = ?"
    ledger.run(sql, time.time(), destination)


def retry(ledger: Ledger, study_id: int | None, actor: str) -> int:
    """Make the refused and pending objects of a study, or of all, due now, and count them."""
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
