"""What readers have saved for each result. Every save is kept, also after retention."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from dicom_node.ledger import events, studies
from dicom_node.ledger.database import Ledger
from inference.case import ConsoleLesion, ReaderWork

OUTLINES = "outlines"
"""Stands in place of a slot for a study's MR lesions, since routing makes their slots from them."""

_WORK = TypeAdapter(ReaderWork)


@dataclass(frozen=True)
class SaveRow:
    """One save. It holds all the work in its slot, and not only what it changed."""

    id: int
    study_id: int
    slot: str  # It depends on the patient, so no work passes to another one.
    author: str
    saved_at: float
    work: str  # The JSON of a `ReaderWork`


def last_save(ledger: Ledger, study_id: int, slot: str) -> SaveRow | None:
    """Return the newest save in a slot, if there is one."""
    sql = "SELECT * FROM reader_work WHERE study_id = ? AND slot = ? ORDER BY id DESC LIMIT 1"
    return ledger.row(SaveRow, sql, study_id, slot)


def work_of(save: SaveRow | None) -> ReaderWork:
    """Return the work that a save holds. Without a save, it is empty."""
    return _WORK.validate_json(save.work) if save else ReaderWork()


def lesions(ledger: Ledger, study_id: int) -> tuple[ConsoleLesion, ...]:
    """Return the lesions that readers have outlined on a study's MR series."""
    return work_of(last_save(ledger, study_id, OUTLINES)).lesions


def for_job(ledger: Ledger, study_id: int, slot: str, series_uids: Collection[str]) -> ReaderWork:
    """Return the work in a slot, together with the lesions that are outlined on these series."""
    own = tuple(one for one in lesions(ledger, study_id) if one.series_uid in series_uids)
    return replace(work_of(last_save(ledger, study_id, slot)), lesions=own)


def save(
    ledger: Ledger, study_id: int, slot: str, work: ReaderWork, author: str, actor: str, what: str
) -> None:
    """Store the work in a slot, say `what` it is on the timeline, and have the study planned."""
    with ledger.transaction():
        ledger.insert(
            "reader_work",
            study_id=study_id,
            slot=slot,
            author=author,
            saved_at=time.time(),
            work=_WORK.dump_json(work).decode(),
        )
        events.record(ledger, study_id, "signed" if work.signature else "corrected", what, actor)
        studies.plan_within(ledger, study_id)
