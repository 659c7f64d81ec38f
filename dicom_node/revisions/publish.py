"""Stores a job's outcome: its objects in a file, then revision and outbox rows in one commit."""

import json
from dataclasses import replace

from dicom_node.config.model import Config
from dicom_node.config.tables import Release
from dicom_node.jobs.job import JobResult, Revision
from dicom_node.ledger import events, jobs, outbox, revisions, studies
from dicom_node.ledger.database import Ledger, Row
from dicom_node.ledger.outbox import Sent
from dicom_node.ledger.studies import State
from dicom_node.revisions import returning
from dicom_node.runtime.disk import write_file
from inference.routing.manifest import Manifest
from reporting import Reference


def current_revision(ledger: Ledger, study_id: int, slot: str) -> Revision | None:
    if not (row := revisions.current(ledger, study_id, slot)):
        return None
    objects = tuple(
        Reference(stored["sop_class_uid"], stored["sop_uid"], stored["series_uid"])
        for stored in revisions.objects(ledger, row["id"])
    )
    fields = (row[name] for name in ("number", "key", "backdrop_key", "uid_seed", "created_at"))
    is_old = revisions.outlived_its_files(studies.get(ledger, study_id), row)
    return replace(Revision(*fields), objects=objects, outlived_its_files=is_old)


def publish(
    ledger: Ledger, config: Config, job: Row, manifest: Manifest, outcome: JobResult
) -> State:
    """The job's last state. An outcome whose inputs have changed meanwhile is discarded."""
    if outcome.revision is None:
        state = State.IGNORED
    else:
        state = State.DECLINED if outcome.reason else State.REPORTED
    state = State.FAILED if job["failure"] else state
    # Named for the job: if a crash comes before the commit, the next try overwrites it.
    path = ledger.data_dir / revisions.FOLDER / f"{job['id']}.results"
    if outcome.results:
        write_file(path, (part for r in outcome.results for part in (r.data, r.png or b"")))
    with ledger.transaction():
        if not jobs.get(ledger, job["id"]):
            path.unlink(missing_ok=True)
            return State.IGNORED
        if outcome.revision:
            revision_id = _enter_revision(ledger, job, outcome, outcome.revision)
            sources = sorted(returning.sources(ledger, job["study_id"], manifest))
            ledger.update("revisions", revision_id, sources=json.dumps(sources))
            _enter_objects(ledger, config, job, outcome, revision_id, path.name)
        jobs.set_state(ledger, job, state, outcome.reason or "", spec="")
    return state


def _enter_revision(ledger: Ledger, job: Row, outcome: JobResult, revision: Revision) -> int:
    study_id, route = job["study_id"], job["route"]
    current = revisions.current(ledger, study_id, job["slot"])
    if current and current["number"] == revision.number:
        ledger.update("revisions", current["id"], backdrop_key=revision.backdrop_key)
        action = "added the fused capture" if outcome.results else "found nothing new"
        events.record(ledger, study_id, action, f"{route}, revision {revision.number}")
        return current["id"]
    outbox.withdraw_superseded(ledger, study_id, job["slot"])
    action = "declined" if outcome.reason else "reported"
    events.record(ledger, study_id, action, f"{route}, revision {revision.number}")
    return ledger.insert(
        "revisions",
        study_id=study_id,
        slot=job["slot"],
        number=revision.number,
        route=route,
        key=revision.key,
        backdrop_key=revision.backdrop_key,
        uid_seed=revision.uid_seed,
        declined=outcome.reason is not None,
        created_at=revision.created_at,
        findings=json.dumps(outcome.summaries),
    )


def _enter_objects(
    ledger: Ledger, config: Config, job: Row, outcome: JobResult, revision_id: int, file: str
) -> None:
    release = config.delivery.release(job["route"])
    is_held = release is Release.ON_RELEASE or studies.get(ledger, job["study_id"])["hold"]
    usual = Sent.HELD if is_held else Sent.PENDING
    kept_back = outbox.kept_back(ledger, job["study_id"], revision_id)  # For a late page
    start = 0
    for result in outcome.results:
        object_id = ledger.insert(
            "objects",
            revision_id=revision_id,
            kind=result.kind,
            sop_class_uid=result.sop_class_uid,
            sop_uid=result.sop_uid,
            series_uid=result.series_uid,
            file=file,
            start=start,
            size=len(result.data),
            png_size=len(result.png or b""),
        )
        start += len(result.data) + len(result.png or b"")
        for name, destination in config.destinations.items():
            if release is not Release.NEVER and destination.takes(job["route"], result.kind):
                outbox.add(ledger, job["study_id"], object_id, name, kept_back.get(name, usual))
