"""Stops a study's unsent results as soon as one of its instances turns out to be somebody else's.

Routing sees a correction only when the rest of it has come. A destination may be back before that.
"""

from collections.abc import Sequence
from dataclasses import replace

from dicom_node.ledger import events, instances, jobs, revisions, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.instances import InstanceRow
from dicom_node.revisions.unrouted import withdraw_unsent
from inference.dicom.header import Header
from inference.routing import Action, Decision
from inference.routing.study import Patient

_MOVED = "Images of it have been sent again as part of another study."


def note_corrections(ledger: Ledger, study_id: int, arriving: Sequence[Header]) -> None:
    """Act on the arriving instances that we know under another patient or in another study.

    Call this before they are entered. An instance belongs to the study in which it came last.
    """
    by_uid = {header.sop_uid: header for header in arriving}
    left, is_other_patient = set(), False
    for known in instances.copies(ledger, by_uid):
        if known.study_id != study_id:
            instances.put(ledger, replace(known, has_moved=True))
            left.add((known.study_id, known.series_uid))
        elif not is_other_patient and known.header != by_uid[known.sop_uid].to_json():
            before = Patient.of(Header.from_json(known.header))
            is_other_patient = before != Patient.of(by_uid[known.sop_uid])
    if is_other_patient:
        _stop_results(ledger, study_id)
    for other_id, series_uid in left:  # The rest may follow, so the gap is no cause to decline yet.
        instances.note_series_arrival(ledger, other_id, series_uid, is_correction=True)
    for other_id in {other_id for other_id, _ in left}:
        _stop_results(ledger, other_id)
        what = f"to study {study_id}"
        events.record_view(ledger, other_id, "instances moved", what, events.NODE)
        newest = studies.newest_revision_id(ledger, other_id)
        studies.update(ledger, other_id, active_at=ledger.now(), changed_after_revision=newest)
        studies.plan_within(ledger, other_id)


def decisions_on_moved(stored: Sequence[InstanceRow]) -> list[Decision]:
    """Return the decision to ignore those of a study's instances that have left it, if any have."""
    series_uids = tuple(dict.fromkeys(one.series_uid for one in stored if one.has_moved))
    return [Decision(Action.IGNORE, None, _MOVED, series_uids)] if series_uids else []


def _stop_results(ledger: Ledger, study_id: int) -> None:
    """Cancel a study's jobs and withdraw what is unsent. A result that was right is made anew."""
    jobs.cancel_unfinished(ledger, study_id)
    finished = jobs.by_slot(ledger, study_id)
    for slot, revision in revisions.current_by_slot(ledger, study_id).items():
        if withdraw_unsent(ledger, revision) and slot in finished:
            jobs.mark_for_rerun(ledger, finished[slot])
