"""Who did what, and when: each study's timeline and the audit trail."""

import time

from dicom_node.ledger.database import Ledger, Row

NODE = "node"
_SAME_VIEW_S = 300


def record(
    ledger: Ledger, study_id: int | None, action: str, detail: str = "", actor: str = NODE
) -> None:
    ledger.insert(
        "events", at=time.time(), study_id=study_id, actor=actor, action=action, detail=detail
    )


def record_view(ledger: Ledger, study_id: int | None, action: str, detail: str, actor: str) -> None:
    """Record that somebody looked, unless the trail's last minutes already say so."""
    if not ledger.value(
        """SELECT 1 FROM (SELECT * FROM events WHERE study_id IS ? ORDER BY id DESC LIMIT 50)
           WHERE at > ? AND action = ? AND detail = ? AND actor = ?""",
        *(study_id, time.time() - _SAME_VIEW_S, action, detail, actor),
    ):
        record(ledger, study_id, action, detail, actor)


def first_at(ledger: Ledger, study_id: int) -> float:
    sql = "SELECT at FROM events WHERE study_id = ? ORDER BY id LIMIT 1"
    return ledger.value(sql, study_id) or time.time()


def timeline(ledger: Ledger, study_id: int, limit: int) -> list[Row]:
    sql = "SELECT * FROM events WHERE study_id = ? ORDER BY id DESC LIMIT ?"
    return ledger.rows(sql, study_id, limit)


def trail(ledger: Ledger, limit: int, offset: int) -> list[Row]:
    return ledger.rows("SELECT * FROM events ORDER BY id DESC LIMIT ? OFFSET ?", limit, offset)
