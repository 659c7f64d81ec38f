"""Stores a job's result: its objects in a file, then its revision and outbox rows in one commit."""

from collections.abc import Iterator
from dataclasses import dataclass

from dicom_node.config.model import Config
from dicom_node.config.tables import Release
from dicom_node.ledger import events, instances, jobs, outbox, revisions, studies, worklist
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.jobs import JobRow
from dicom_node.ledger.outbox import DeliveryState
from dicom_node.ledger.revisions import RevisionRow
from dicom_node.ledger.state import State
from dicom_node.revisions import journal, lost, recalls
from dicom_node.revisions.current import source_uids
from dicom_node.revisions.fingerprint import Fingerprint
from dicom_node.revisions.policy import RevisionStep, Summary, is_declined
from dicom_node.revisions.scans import KeptScan, store_scan
from dicom_node.revisions.unrouted import RETRACTION
from dicom_node.runtime.disk import write_file
from inference.routing.manifest import Manifest
from reporting import Issue, Result


@dataclass(frozen=True)
class JobResult:
    """What a job found, what the policy made of it, and the objects to send."""

    step: RevisionStep
    fingerprint: Fingerprint
    summaries: tuple[Summary, ...]
    issue: Issue | None = None  # None if there is nothing to send
    objects: tuple[tuple[Result, ...], ...] = ()  # Those of each summary
    kept: KeptScan | None = None

    @property
    def reason(self) -> str:
        """Why the job gave no number; empty if it gave any."""
        return self.summaries[0]["reason"] if is_declined(self.summaries) else ""

    @property
    def is_new_revision(self) -> bool:
        """Whether its objects are a revision of their own, and not part of the current one."""
        return self.step in (RevisionStep.REVISE, RevisionStep.REVISE_AND_ASK_FOR_CONTOURS)

    @property
    def all_objects(self) -> list[Result]:
        """The objects of all summaries, in the order in which they are sent."""
        return [one for part in self.objects for one in part]


def publish(
    ledger: Ledger, config: Config, job: JobRow, manifest: Manifest, result: JobResult
) -> State | None:
    """Store a job's result, queue it for its destinations, and return the job's last state.

    If the job has been cancelled or replaced while it ran, discard its result and return None.
    """
    # The file is named for the job, so that the next try overwrites what a crash has left.
    path = revisions.file_path(ledger, f"{job.id}.results")
    if objects := result.all_objects:
        write_file(path, (part for one in objects for part in (one.data, one.png or b"")))
    with ledger.transaction():
        if not jobs.get(ledger, job.id):
            path.unlink(missing_ok=True)
            return None
        revision = _record_revision(ledger, job, manifest, result)
        if revision and result.step is RevisionStep.REMAKE:
            _restore_objects(ledger, revision, objects, path.name)
        elif revision:
            _add_objects(ledger, config, revision, objects, path.name)
        if revision and result.is_new_revision:
            _add_hl7_message(ledger, config, revision)
            recalls.recall_misfiled(ledger, revision, _is_retraction(revision))
        if revision:
            is_changed = result.step is not RevisionStep.KEEP
            store_scan(ledger, revision, result.kept, result.fingerprint.priors or "", is_changed)
        if job.failure:
            state = State.FAILED
        elif not revision:
            state = State.IGNORED
        else:
            state = State.DECLINED if result.reason else State.REPORTED
        jobs.set_state(ledger, job, state, result.reason, spec="")
    if revision and result.is_new_revision:
        journal.append(ledger, [revision])
    return state


def _record_revision(
    ledger: Ledger, job: JobRow, manifest: Manifest, result: JobResult
) -> RevisionRow | None:
    """Enter the policy's step in the ledger, and return the slot's current revision."""
    current = revisions.current(ledger, job.study_id, job.slot)
    if result.issue and result.is_new_revision:
        _add_revision(ledger, job, manifest, result, result.issue, current)
        return revisions.current(ledger, job.study_id, job.slot)
    if not current:
        return None
    action = "kept the last result" if job.failure else "found nothing new"
    if result.step is RevisionStep.ADD_FUSED_PAGES:
        fingerprint = current.fingerprint | {"backdrop": result.fingerprint.backdrop}
        revisions.update(ledger, current.id, fingerprint=fingerprint)
        action = "added the fused capture" if result.all_objects else action
    elif result.step is RevisionStep.REMAKE:
        action = "made the lost result again"
    events.record(ledger, job.study_id, action, f"{current.route}, revision {current.number}")
    return current


def _add_revision(
    ledger: Ledger,
    job: JobRow,
    manifest: Manifest,
    result: JobResult,
    issue: Issue,
    previous: RevisionRow | None,
) -> None:
    """Add a revision that supersedes the slot's others.

    It is held if a user has held or withdrawn the one before it, or may have in a lost ledger.
    """
    outbox.make_way(ledger, job.study_id, job.slot, issue.revision)
    action = "declined" if result.reason else "reported"
    events.record(ledger, job.study_id, action, f"{job.route}, revision {issue.revision}")
    study = studies.get(ledger, job.study_id)
    is_held = bool(previous.kept_back) if previous else journal.is_partly_forgotten(ledger, study)
    if previous and not manifest.identity_uid:  # Only the comparison is new.
        sources = previous.sources
    else:
        sources = sorted(source_uids(manifest, instances.series_by_instance(ledger, study.id)))
    revision_id = revisions.add(
        ledger,
        study_id=job.study_id,
        slot=job.slot,
        number=issue.revision,
        route=job.route,
        fingerprint=result.fingerprint.as_dict(),
        uid_seed=issue.uid_seed,
        declined=is_declined(result.summaries),
        created_at=issue.created.timestamp(),
        findings=list(result.summaries),
        sources=sources,
        kept_back=DeliveryState.HELD if is_held else "",
        filed_under=recalls.filed_under(result.all_objects[0].data),
    )
    worklist.note_revision(ledger, revision_id, result.summaries)
    if previous and not manifest.identity_uid and previous.id <= study.purged_after_revision:
        # Its images are gone as those of the last one are, and retention must find its files.
        has_only_results = not study.has_files
        studies.update(
            ledger, study.id, purged_after_revision=revision_id, has_only_results=has_only_results
        )


def _add_objects(
    ledger: Ledger, config: Config, revision: RevisionRow, objects: list[Result], file: str
) -> None:
    """Add the objects in `file` to a revision, and to the outbox of each destination for them."""
    first_state = _first_state(ledger, config, revision)
    for start, one in _with_starts(objects):
        object_id = revisions.add_object(
            ledger,
            revision_id=revision.id,
            kind=one.kind,
            sop_class_uid=one.sop_class_uid,
            sop_uid=one.sop_uid,
            series_uid=one.series_uid,
            file=file,
            start=start,
            size=len(one.data),
            png_size=len(one.png or b""),
            digest=lost.checksum(one.data),
        )
        for name in _takers(config, revision, one.kind):
            outbox.add(ledger, revision.study_id, object_id, name, **first_state)


def _add_hl7_message(ledger: Ledger, config: Config, revision: RevisionRow) -> None:
    """Add a new revision's message to the outbox of each HL7 destination for it."""
    if names := _takers(config, revision, revisions.HL7):
        object_id = revisions.add_fileless(ledger, revision.id, revisions.HL7)
        first_state = _first_state(ledger, config, revision)
        for name in names:
            outbox.add(ledger, revision.study_id, object_id, name, **first_state)


def _takers(config: Config, revision: RevisionRow, kind: str) -> list[str]:
    """Return the destinations that get a revision's objects of one kind."""
    if config.delivery.release(revision.route) is Release.NEVER:
        return []
    return [name for name, one in config.destinations.items() if one.takes(revision.route, kind)]


def _is_retraction(revision: RevisionRow) -> bool:
    return revision.findings[0].get("reason_code") == RETRACTION


def _first_state(ledger: Ledger, config: Config, revision: RevisionRow) -> dict[str, str]:
    """Return the state in which a revision's new objects enter the outbox.

    A page that is added later shares the fate of the objects before it. A retraction only takes
    numbers back, so what a user did to an earlier revision does not stop it.
    """
    earlier = {entry.resumes_as or entry.state for entry in outbox.of_revision(ledger, revision)}
    is_held = (
        config.delivery.release(revision.route) is Release.ON_RELEASE
        or studies.get(ledger, revision.study_id).hold
        or DeliveryState.HELD in earlier
        or (revision.kept_back == DeliveryState.HELD and not _is_retraction(revision))
    )
    usual = DeliveryState.HELD if is_held else DeliveryState.PENDING
    if revision.kept_back == DeliveryState.WITHDRAWN:
        return {"state": DeliveryState.WITHDRAWN, "resumes_as": usual}
    return {"state": usual}


def _restore_objects(
    ledger: Ledger, revision: RevisionRow, objects: list[Result], file: str
) -> None:
    """Give a revision's lost objects their bytes in `file`, and let their delivery go on."""
    starts = {lost.checksum(one.data): start for start, one in _with_starts(objects)}
    for row in revisions.objects(ledger, revision.id):
        if not row.file and row.digest in starts:
            revisions.update_object(ledger, row.id, file=file, start=starts[row.digest])
    for entry in outbox.of_revision(ledger, revision):
        if entry.state in (DeliveryState.LOST, DeliveryState.PENDING):
            outbox.send_afresh(ledger, entry)


def _with_starts(objects: list[Result]) -> Iterator[tuple[int, Result]]:
    """Yield each object with the place where it starts in a file of results."""
    start = 0
    for one in objects:
        yield start, one
        start += len(one.data) + len(one.png or b"")
