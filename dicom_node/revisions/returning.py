"""A study that retention removed may come back in parts. None of them must undo its report."""

import json

from dicom_node.ledger import instances, revisions
from dicom_node.ledger.database import Ledger, Row
from inference.pipeline import Need, all_routes
from inference.routing import Action, Decision
from inference.routing.manifest import Manifest


def sources(ledger: Ledger, study_id: int, manifest: Manifest) -> set[str]:
    """The UIDs of the series that a job measures, and of the contours that it cannot do without."""
    found = {instances.series_of(ledger, study_id, uids[0]) for uids in manifest.measured.values()}
    if all_routes()[manifest.route].contours is Need.REQUIRED:
        found.update(contour.sop_uid for contour in manifest.contours)
    return found


def is_returning(ledger: Ledger, study: Row) -> bool:
    """Such a study is heard out, or an older contour could undo a reader's later one."""
    made = revisions.of_study(ledger, study["id"]) if study["purged_at"] else ()
    return any(revisions.outlived_its_files(study, revision) for revision in made[:1])


def lacks_sources(ledger: Ledger, study: Row, revision: Row) -> bool:
    """Whether some of what the revision was made from has been removed, and has not come back."""
    if not revisions.outlived_its_files(study, revision):
        return False
    uids = json.loads(revision["sources"])
    return not (uids and all(instances.holds(ledger, study["id"], uid) for uid in uids))


def is_stray(ledger: Ledger, study: Row, decision: Decision) -> bool:
    """Whether the decision rests on nothing but a part of what is already reported."""
    assert decision.manifest
    current = revisions.current(ledger, study["id"], decision.slot)
    if not current or current["declined"] or current["route"] != decision.route:
        return False
    if not revisions.outlived_its_files(study, current):
        return False
    if decision.action is Action.DECLINE:
        return decision.is_incomplete or lacks_sources(ledger, study, current)
    return sources(ledger, study["id"], decision.manifest) < set(json.loads(current["sources"]))
