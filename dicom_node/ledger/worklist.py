"""The results that need a person, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from dicom_node.ledger import events, search
from dicom_node.ledger.database import Ledger

_TRIES_BEFORE_A_PERSON_IS_NEEDED = 10  # About five minutes, with the default pauses
_OVERDUE_S = 300  # An object that is this late has no courier, or its destination has paused.


class WorklistReason(StrEnum):
    """Why a result is on the worklist."""

    FAILED = "failed"
    UNDELIVERED = "undelivered"  # It is refused or lost, or has been tried for minutes.
    HELD = "held"
    DOUBTFUL = "doubtful"  # It is unsigned, and has a failed check or a doubtful focus.
    DECLINED = "declined"


# Once a study's images are gone nobody can mend its result, and only a delivery can still matter.
_NEEDS = f"""
    SELECT outbox.study_id, slot, iif(state = 'held', 'held', 'undelivered') AS need
        FROM outbox JOIN objects ON objects.id = object_id
                    JOIN revisions ON revisions.id = revision_id
        WHERE state IN ('held', 'refused', 'lost', 'pending') AND (state != 'pending'
            OR tries >= {_TRIES_BEFORE_A_PERSON_IS_NEEDED} OR due_at < ? - {_OVERDUE_S})
    UNION SELECT studies.id, jobs.slot, need
        FROM concerns CROSS JOIN studies ON studies.id = concerns.study_id
                      CROSS JOIN revisions ON revisions.id = revision_id
                      JOIN jobs ON jobs.study_id = studies.id AND jobs.slot = revisions.slot
        WHERE has_files AND is_routed AND jobs.state != 'failed'
    UNION SELECT studies.id, coalesce(slot, ''), 'failed'
        FROM studies LEFT JOIN jobs ON study_id = studies.id AND jobs.state = 'failed'
        WHERE studies.state = 'failed' AND has_files"""


@dataclass(frozen=True)
class WorkItem:
    """One result that needs a person."""

    study_id: int
    slot: str  # Empty if the study failed before it had a job
    needs: list[str]  # The values of `WorklistReason` that apply


def concern_of(summaries: Sequence[Mapping[str, Any]]) -> WorklistReason | None:
    """Return why a reader should look at a result, given its entries of findings.json."""
    if any(part["status"] == "declined" for part in summaries):
        return WorklistReason.DECLINED
    is_doubtful = any(
        not all(check["passed"] for check in part["checks"])
        or any(focus["state"] == "doubtful" for focus in part.get("foci", ()))
        for part in summaries
        if not part.get("signed_by")
    )
    return WorklistReason.DOUBTFUL if is_doubtful else None


def note_revision(ledger: Ledger, revision_id: int, summaries: Sequence[Mapping[str, Any]]) -> None:
    """Put a new revision on the worklist if it is of concern, and take off those before it."""
    ledger.run(
        """DELETE FROM concerns WHERE revision_id IN (
               SELECT older.id FROM revisions JOIN revisions AS older USING (study_id, slot)
               WHERE revisions.id = ?)""",
        revision_id,
    )
    if need := concern_of(summaries):
        sql = "INSERT INTO concerns SELECT id, study_id, ? FROM revisions WHERE id = ?"
        ledger.run(sql, need, revision_id)


def concerns(ledger: Ledger, study_id: int) -> dict[int, str]:
    """Return which of a study's revisions are listed as doubtful or declined, by their IDs."""
    return ledger.pairs("SELECT revision_id, need FROM concerns WHERE study_id = ?", study_id)


def dismiss(ledger: Ledger, study_id: int, revision_id: int, actor: str) -> bool:
    """Note that a doubtful or declined revision needs no more, and tell whether it was listed."""
    with ledger.transaction():
        sql = "DELETE FROM concerns WHERE study_id = ? AND revision_id = ?"
        if was_listed := bool(ledger.run(sql, study_id, revision_id)):
            sql = "SELECT route || ', revision ' || number FROM revisions WHERE id = ?"
            events.record(ledger, study_id, "marked as seen", ledger.value(sql, revision_id), actor)
    return was_listed


def count_by_need(ledger: Ledger, text: str = "") -> dict[str, int]:
    """Count the results that match a search for each need, and under "" for any."""
    match = search.matching(text)
    counts = ledger.pairs(
        f"""WITH needs AS MATERIALIZED (SELECT needs.* FROM ({_NEEDS}) AS needs
                CROSS JOIN studies ON id = study_id WHERE {match.sql})
            SELECT need, count(*) FROM needs GROUP BY need
            UNION ALL SELECT '', count(*) FROM (SELECT DISTINCT study_id, slot FROM needs)""",
        *(ledger.now(), *match.values),
    )
    return dict.fromkeys(["", *map(str, WorklistReason)], 0) | counts


def items(ledger: Ledger, text: str, need: str, limit: int, offset: int = 0) -> list[WorkItem]:
    """Return a page of the results that match a search and have a need, or any if it is empty.

    The newest study comes first.
    """
    match = search.matching(text)
    return ledger.rows(
        WorkItem,
        f"""SELECT study_id, slot, json_group_array(need) AS needs
            FROM ({_NEEDS}) CROSS JOIN studies ON id = study_id WHERE {match.sql}
            GROUP BY study_id, slot HAVING max(? IN ('', need))
            ORDER BY active_at DESC, study_id, slot LIMIT ? OFFSET ?""",
        *(ledger.now(), *match.values, need, limit, offset),
    )


def unsent_revision_ids(ledger: Ledger, limit: int, offset: int) -> list[int]:
    """Return a page of the revisions that some destination is still owed, newest first."""
    return ledger.column(
        """SELECT DISTINCT revision_id FROM outbox JOIN objects ON objects.id = object_id
           WHERE state IN ('held', 'refused', 'lost', 'pending')
           ORDER BY revision_id DESC LIMIT ? OFFSET ?""",
        *(limit, offset),
    )
