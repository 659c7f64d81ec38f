"""Decides what an answer means for an outbox entry: when it is tried again, and for how long."""

from typing import Any

from dicom_node.config.tables import Delivery
from dicom_node.ledger.outbox import SUPERSEDED, DeliveryState, OutboxEntry
from dicom_node.network.answer import Answer, Verdict

_REFUSALS_BEFORE_IT_SHOWS = 3  # Some archives answer a passing fault with a final status.
_REFUSED_PAUSE_FACTOR = 10  # A refused object's longest pause is this many times a pending one's.
_SUPERSEDED_PATIENCE_S = 300  # How long a failing object may hold up the revision that follows it


def after_answer(
    entry: OutboxEntry, answer: Answer, delivery: Delivery, is_superseded: bool, now: float
) -> dict[str, Any]:
    """Return the fields of an entry that change with a destination's answer."""
    said = {"tries": entry.tries + 1, "detail": answer.detail, "comment": answer.comment}
    if answer.verdict is Verdict.STORED:  # Even if it has been withdrawn while it was on its way
        return said | {"state": DeliveryState.STORED, "resumes_as": ""}
    if not entry.is_to_be_tried:
        return {}
    refusals = entry.refusals + (answer.verdict is Verdict.REFUSED)
    is_refused = refusals >= _REFUSALS_BEFORE_IT_SHOWS
    if is_superseded and (is_refused or entry.waited_s >= _SUPERSEDED_PATIENCE_S):
        return said | {"state": DeliveryState.WITHDRAWN, "detail": SUPERSEDED}
    longest_s = delivery.longest_retry_s * (_REFUSED_PAUSE_FACTOR if is_refused else 1)
    pause_s = min(delivery.first_retry_s * 2 ** min(entry.tries, 30), longest_s)
    # Only pauses after an answer count, so that an outage does not use up the time.
    is_answered = answer.verdict in (Verdict.LATER, Verdict.REFUSED)
    is_overdue = entry.waited_s >= delivery.refused_retry_h * 3600
    return said | {
        "state": DeliveryState.REFUSED if is_refused else DeliveryState.PENDING,
        "refusals": refusals,
        "waited_s": entry.waited_s + pause_s * is_answered,
        "is_given_up": is_refused and is_overdue and answer.verdict is Verdict.REFUSED,
        "due_at": now + max(pause_s, answer.retry_after_s or 0),
    }
