"""Gathers from the ledger what the policy must know of a slot's current revision."""

from collections.abc import Mapping

from dicom_node.ledger import instances, outbox, revisions
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.revisions import RevisionRow
from dicom_node.ledger.studies import StudyRow
from dicom_node.revisions.fingerprint import Fingerprint
from dicom_node.revisions.lost import missing_digests
from dicom_node.revisions.policy import CurrentRevision
from inference.pipeline import Need, all_routes
from inference.routing.manifest import Manifest
from reporting import Reference


def current_revision(ledger: Ledger, study: StudyRow, slot: str) -> CurrentRevision | None:
    """Return the newest revision in a slot with what has happened to it since, if there is one."""
    if not (row := revisions.current(ledger, study.id, slot)):
        return None
    inputs_were_removed = _predates_removal(row, study)
    return CurrentRevision(
        number=row.number,
        route=row.route,
        fingerprint=Fingerprint(**row.fingerprint),
        summaries=tuple(row.findings),
        uid_seed=row.uid_seed,
        created_at=row.created_at,
        objects=_references(ledger, row),
        supersedes=_references(ledger, revisions.before(ledger, row)),
        missing=missing_digests(ledger, row),
        sources=frozenset(row.sources),
        is_withdrawn=row.is_withdrawn,
        has_stored_report=outbox.has_stored_report(ledger, study.id, slot),
        study_has_changed=row.id <= study.changed_after_revision,
        inputs_were_removed=inputs_were_removed,
        lacks_sources=inputs_were_removed and not _has_sources(ledger, row),
    )


def source_uids(manifest: Manifest, series_by_instance: Mapping[str, str]) -> frozenset[str]:
    """Return the UIDs of the series that a job measures, and of the contours that it requires."""
    found = {series_by_instance[uid] for uids in manifest.measured.values() for uid in uids}
    if all_routes()[manifest.route].contours is Need.REQUIRED:
        found.update(contour.sop_uid for contour in manifest.contours)
    return frozenset(found)


def is_resent_after_removal(ledger: Ledger, study: StudyRow) -> bool:
    """Tell whether retention has removed the study's files since its newest result was made."""
    made = revisions.of_study(ledger, study.id) if study.purged_at else []
    return bool(made) and _predates_removal(made[0], study)


def _references(ledger: Ledger, revision: RevisionRow | None) -> tuple[Reference, ...]:
    """Return the UIDs of a revision's objects."""
    objects = revisions.objects(ledger, revision.id) if revision else []
    return tuple(Reference(one.sop_class_uid, one.sop_uid, one.series_uid) for one in objects)


def _predates_removal(revision: RevisionRow, study: StudyRow) -> bool:
    return revision.id <= study.purged_after_revision


def _has_sources(ledger: Ledger, revision: RevisionRow) -> bool:
    """Tell whether the study has all that the revision names as its sources, if it names any."""
    uids = revision.sources
    return bool(uids) and all(instances.has_uid(ledger, revision.study_id, uid) for uid in uids)
