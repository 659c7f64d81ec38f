"""Stores a job's result: its objects in a file, then its revision and outbox rows in one commit."""

from dataclasses import dataclass

from dicom_node.config.model import Config
from dicom_node.config.tables import Release
from dicom_node.ledger import events, instances, jobs, outbox, revisions, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.jobs import JobRow
from dicom_node.ledger.outbox import DeliveryState
from dicom_node.ledger.state import State
from dicom_node.revisions.current import source_uids
from dicom_node.revisions.fingerprint import Fingerprint
from dicom_node.revisions.policy import RevisionStep, Summary, is_declined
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

    @property
    def reason(self) -> str:
        """Why the job gave no number; empty if it gave any."""
        return self.summaries[0]["reason"] if is_declined(self.summaries) else ""

    @property
    def all_objects(self) -> list[Result]:
        """The objects of all summaries, in the order in which they are sent."""
        return [one for part in self.objects for one in part]


def publish(
    ledger: Ledger, config: Config, job: JobRow, manifest: Manifest, result: JobResult
) -> State:
    """Store a job's result, queue it for its destinations, and return the job's last state.

    If the job has been cancelled or replaced while it ran, its result is discarded.
    """
    # The file is named for the job, so that the next try overwrites what a crash has left.
    path = revisions.file_path(ledger, f"{job.id}.results")
    if objects := result.all_objects:
        write_file(path, (part for one in objects for part in (one.data, one.png or b"")))
    with ledger.transaction():
        if not jobs.get(ledger, job.id):
            path.unlink(missing_ok=True)
            return State.IGNORED
        if revision_id := _record_revision(ledger, job, manifest, result):
            _record_objects(ledger, config, job, objects, revision_id, path.name)
        if job.failure:
            state = State.FAILED
        elif not revision_id:
            state = State.IGNORED
        else:
            state = State.DECLINED if result.reason else State.REPORTED
        jobs.set_state(ledger, job, state, result.reason, spec="")
    return state


def _record_revision(
    ledger: Ledger, job: JobRow, manifest: Manifest, result: JobResult
) -> int | None:
    """Enter the policy's step in the ledger, and return the ID of the slot's current revision."""
    if result.issue and result.step is not RevisionStep.ADD_FUSED_PAGES:
        return _add_revision(ledger, job, manifest, result, result.issue)
    if not (current := revisions.current(ledger, job.study_id, job.slot)):
        return None
    action = "kept the last result" if job.failure else "found nothing new"
    if result.step is RevisionStep.ADD_FUSED_PAGES:
        fingerprint = current.fingerprint | {"backdrop": result.fingerprint.backdrop}
        revisions.update(ledger, current.id, fingerprint=fingerprint)
        action = "added the fused capture" if result.all_objects else action
    events.record(ledger, job.study_id, action, f"{current.route}, revision {current.number}")
    return current.id


def _add_revision(
    ledger: Ledger, job: JobRow, manifest: Manifest, result: JobResult, issue: Issue
) -> int:
    """Add a revision that supersedes the slot's others, and return its ID."""
    outbox.withdraw_superseded(ledger, job.study_id, job.slot)
    action = "declined" if result.reason else "reported"
    events.record(ledger, job.study_id, action, f"{job.route}, revision {issue.revision}")
    return revisions.add(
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
        sources=sorted(source_uids(manifest, instances.series_by_instance(ledger, job.study_id))),
    )


def _record_objects(
    ledger: Ledger, config: Config, job: JobRow, objects: list[Result], revision_id: int, file: str
) -> None:
    """Add the objects in `file` to a revision, and to the outbox of each destination for them."""
    release = config.delivery.release(job.route)
    is_held = release is Release.ON_RELEASE or studies.get(ledger, job.study_id).hold
    usual = DeliveryState.HELD if is_held else DeliveryState.PENDING
    # A page that is added later shares the fate of a capture that is held or was withdrawn.
    kept_back = outbox.kept_back(ledger, job.study_id, revision_id)
    start = 0
    for one in objects:
        object_id = revisions.add_object(
            ledger,
            revision_id=revision_id,
            kind=one.kind,
            sop_class_uid=one.sop_class_uid,
            sop_uid=one.sop_uid,
            series_uid=one.series_uid,
            file=file,
            start=start,
            size=len(one.data),
            png_size=len(one.png or b""),
        )
        start += len(one.data) + len(one.png or b"")
        for name, destination in config.destinations.items():
            if release is not Release.NEVER and destination.takes(job.route, one.kind):
                outbox.add(ledger, job.study_id, object_id, name, kept_back.get(name, usual))
