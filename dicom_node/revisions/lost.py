"""Notices that an undelivered result's bytes are lost or damaged, and has it made again.

An object whose bytes are gone has no `file`. Its outbox entries wait until a job brings it back.
"""

import errno

import xxhash

from dicom_node.ledger import events, jobs, outbox, revisions, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.outbox import DeliveryState, OutboxEntry
from dicom_node.ledger.revisions import RevisionRow
from dicom_node.ledger.state import State
from dicom_node.runtime import logs

_LOSS = "lost a result"
_MOST_LOSSES = 3  # A disk that damages all that it is given must not keep a worker busy for ever.
_RECENT_EVENTS = 20
_DAMAGED = "The stored result is lost or damaged, and is being made again."
_KEEPS_FAILING = "The stored result is damaged again and again. Check the disk, and run it again."
_REMOVED = "The result was never delivered, and its files are gone. Send the study again."


def checksum(data: bytes) -> str:
    """Return the checksum that the ledger keeps of a result object."""
    return xxhash.xxh3_128_hexdigest(data)


def confirm_file(ledger: Ledger, entry: OutboxEntry) -> bool:
    """Tell whether an entry's file exists, without reading it. If not, have it made again."""
    if not entry.file or revisions.file_path(ledger, entry.file).exists():
        return not entry.is_lost
    _note_loss(ledger, entry)
    return False


def confirm_held_files(ledger: Ledger) -> None:
    """Have each held result whose file is gone made again, since no courier looks at it."""
    for entry in outbox.in_state(ledger, DeliveryState.HELD):
        confirm_file(ledger, entry)


def read_intact(ledger: Ledger, entry: OutboxEntry) -> bytes | None:
    """Return an object's bytes. If they are lost or damaged, have it made again and return None."""
    assert entry.file
    try:
        data = revisions.read_bytes(ledger, entry.file, entry.start, entry.size)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EIO):  # Others say nothing of the file.
            raise
        data = b""
    if len(data) == entry.size and entry.digest in (None, checksum(data)):
        return data
    _note_loss(ledger, entry)
    return None


def discard_results(ledger: Ledger, study_id: int) -> None:
    """Put a study's result files in the trash, as retention does with all of its files.

    What was still to be sent is made again if the study comes again. Until then a study of which
    some destination has nothing counts as failed.
    """
    revisions.discard_files(ledger, study_id)
    for revision in revisions.current_by_slot(ledger, study_id).values():
        outbox.make_way(ledger, study_id, revision.slot, revision.number)
        _await_resend(ledger, revision)


def make_again(ledger: Ledger, revision: RevisionRow) -> None:
    """Have the job of a current revision run again, and show that its result is missing."""
    if not studies.get(ledger, revision.study_id).has_files:
        _await_resend(ledger, revision)
        return
    studies.plan_within(ledger, revision.study_id)
    if not (job := jobs.by_slot(ledger, revision.study_id).get(revision.slot)):
        return
    recent = events.timeline(ledger, revision.study_id, _RECENT_EVENTS)
    if sum(event.action == _LOSS for event in recent) > _MOST_LOSSES:
        jobs.set_state(ledger, job, State.FAILED, _KEEPS_FAILING)
        return
    jobs.mark_for_rerun(ledger, job)
    if job.state not in (State.QUEUED, State.RUNNING):
        jobs.set_state(ledger, job, State.WAITING, _DAMAGED)


def missing_digests(ledger: Ledger, revision: RevisionRow) -> frozenset[str | None]:
    """Return the checksums of a revision's objects that are still owed and have no bytes."""
    entries = outbox.of_revision(ledger, revision)
    return frozenset(one.digest for one in entries if one.state in outbox.OWED and one.is_lost)


def _await_resend(ledger: Ledger, revision: RevisionRow) -> None:
    """Set aside the objects of a revision that have no bytes and no images to be made from."""
    entries = outbox.of_revision(ledger, revision)
    missing = [one for one in entries if one.state in outbox.OWED and one.is_lost]
    for entry in missing:
        if entry.state is not DeliveryState.HELD:
            outbox.update(ledger, entry.id, state=DeliveryState.LOST)
    if missing and (job := jobs.by_slot(ledger, revision.study_id).get(revision.slot)):
        jobs.mark_for_rerun(ledger, job)
        served = {one.destination for one in entries if one.state is DeliveryState.STORED}
        if any(entry.destination not in served for entry in missing):
            jobs.set_state(ledger, job, State.FAILED, _REMOVED)


def _note_loss(ledger: Ledger, entry: OutboxEntry) -> None:
    """Give up on the file of an entry's object, unless that has happened since it was read."""
    with ledger.transaction():
        revision = revisions.get(ledger, entry.revision_id)
        if not (revision and entry.file and revisions.discard_file(ledger, revision, entry.file)):
            return
        what = f"{revision.route}, revision {revision.number}: its file is gone or damaged"
        events.record(ledger, entry.study_id, _LOSS, what)
        if revisions.is_current(ledger, revision):
            make_again(ledger, revision)
        else:
            outbox.withdraw_for_good(
                ledger, outbox.of_revision(ledger, revision), outbox.SUPERSEDED
            )
    logs.warning("result lost or damaged", study=entry.study_id, file=entry.file)
