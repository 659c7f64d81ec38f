"""Makes what goes out without ever lying in a file: HL7 messages, and notices of a recall.

They are written from the ledger at each try, so that retention cannot take away their means.
"""

from datetime import datetime

from pydicom.uid import KeyObjectSelectionDocumentStorage, generate_uid

from dicom_node.config.model import Config
from dicom_node.deliver.rejection import rejection_note
from dicom_node.ledger import events, outbox, revisions
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.outbox import DeliveryState, OutboxEntry
from dicom_node.ledger.revisions import RECALL, RevisionRow
from dicom_node.revisions.digests import digest
from dicom_node.revisions.recalls import Recall, patient_of

_HL7_ID_LENGTH = 20  # The most that MSH-10 takes


def queue_recalls(ledger: Ledger, config: Config, name: str) -> None:
    """Queue a notice of each recalled revision that a destination may have, if it takes any."""
    if not outbox.to_recall(ledger, name):  # Asked first without the write lock
        return
    destination = config.destinations[name]
    with ledger.transaction():
        for entry in outbox.to_recall(ledger, name):
            outbox.update(ledger, entry.id, needs_recall=False)
            revision = revisions.get(ledger, entry.revision_id)
            if revision and (destination.hl7 or destination.rejection_notes):
                _queue_notice(ledger, revision, name)


def recall_superseded(ledger: Ledger, stored: OutboxEntry) -> None:
    """Recall a slot's older revisions from a destination once it has all of a newer one."""
    in_slot = outbox.of_slot(ledger, stored.study_id, stored.slot)
    entries = [one for one in in_slot if one.destination == stored.destination]
    newer = [one for one in entries if one.revision_id == stored.revision_id]
    if all(one.state is DeliveryState.STORED and not one.awaits_commitment for one in newer):
        for entry in entries:
            if entry.revision < stored.revision and entry.may_have_arrived:
                outbox.update(ledger, entry.id, needs_recall=True, awaits_commitment=False)


def compose(ledger: Ledger, config: Config, entry: OutboxEntry) -> bytes | None:
    """Return the message or note of an entry. If its patient is no longer known, withdraw it."""
    revision = revisions.get(ledger, entry.revision_id)
    if not (revision and revision.filed_under):
        outbox.withdraw_for_good(ledger, [entry], "the patient's identity is no longer kept")
        return None
    if config.destinations[entry.destination].hl7:
        return _hl7_message(ledger, config, entry, revision)
    return _rejection_note(ledger, entry, revision)


def _queue_notice(ledger: Ledger, revision: RevisionRow, name: str) -> None:
    """Add the notice of a revision's recall to a destination's outbox, unless it has one."""
    notices = outbox.notices_of(ledger, revision)
    if not revision.filed_under or any(one.destination == name for one in notices):
        return
    object_id = revisions.add_fileless(
        ledger,
        revision.id,
        RECALL,
        sop_class_uid=KeyObjectSelectionDocumentStorage,
        sop_uid=generate_uid(None),
        series_uid=generate_uid(None),
    )
    outbox.add(ledger, revision.study_id, object_id, name, state=DeliveryState.PENDING)
    what = f"{revision.route}, revision {revision.number}: {revision.recall or Recall.SUPERSEDED}"
    events.record(ledger, revision.study_id, f"recalls from {name}", what)


def _arrived(ledger: Ledger, revision: RevisionRow, name: str) -> set[int]:
    """Return the IDs of a revision's objects that a destination has, or may have."""
    entries = outbox.of_revision(ledger, revision)
    return {one.object_id for one in entries if one.destination == name and one.may_have_arrived}


def _hl7_message(
    ledger: Ledger, config: Config, entry: OutboxEntry, revision: RevisionRow
) -> bytes:
    """Return a revision's result or its retraction, as the entry's kind says."""
    from dicom_node.deliver import oru

    in_slot = revisions.of_slot(ledger, revision.study_id, revision.slot)
    own = [one for one in in_slot if patient_of(one) == patient_of(revision)]
    heading = oru.Heading(
        config.node.ae_title,
        config.destinations[entry.destination],
        control_id=digest(revision.uid_seed, entry.kind)[:_HL7_ID_LENGTH],
        result_id=digest(own[0].uid_seed)[:_HL7_ID_LENGTH],
    )
    if entry.kind == RECALL:
        return oru.retraction_message(heading, revision)
    older = [one for one in own if one.number < revision.number]
    earlier = [one for one in older if _arrived(ledger, one, entry.destination)]
    return oru.result_message(heading, revision, earlier)


def _rejection_note(ledger: Ledger, entry: OutboxEntry, revision: RevisionRow) -> bytes:
    """Return the note that rejects what a destination has of a revision.

    It is filed as the slot's newest revision is, so that it does not bring a wrong patient back.
    """
    note = revisions.get_object(ledger, entry.study_id, entry.object_id)
    assert note
    arrived = _arrived(ledger, revision, entry.destination)
    rejected = [one for one in revisions.objects(ledger, revision.id) if one.id in arrived]
    newest = revisions.of_slot(ledger, revision.study_id, revision.slot)[-1]
    tags, why = newest.filed_under or revision.filed_under, revision.recall or Recall.SUPERSEDED
    return rejection_note(note, rejected, why, tags, datetime.now())
