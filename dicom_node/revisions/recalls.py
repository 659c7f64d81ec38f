"""Notes which published revisions destinations should no longer show.

Each courier then tells its destination, if it has a way to: see `deliver/notices.py`.
"""

from enum import StrEnum
from io import BytesIO

from pydicom import config, dcmread

from dicom_node.ledger import instances, outbox, revisions, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.revisions import RevisionRow

_FILED_UNDER = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
    "ReferringPhysicianName",
)


class Recall(StrEnum):
    """Why a revision is recalled."""

    MISFILED = "wrong patient or study"
    WITHDRAWN = "withdrawn"  # Its route no longer takes the study.
    SUPERSEDED = "superseded"  # This holds for one destination, once that has the next revision.


def filed_under(result_object: bytes) -> dict[str, str]:
    """Return the patient and study of a result object, by DICOM keyword."""
    with config.disable_value_validation():  # Its warnings would quote the patient.
        dataset = dcmread(BytesIO(result_object), stop_before_pixels=True)
        return {keyword: str(dataset.get(keyword) or "") for keyword in _FILED_UNDER}


def patient_of(revision: RevisionRow) -> tuple[str, ...]:
    """Return the ID and issuer of a revision's patient, or nothing if the ledger lacks them."""
    tags = revision.filed_under
    return (tags["PatientID"] or tags["PatientName"], tags["IssuerOfPatientID"]) if tags else ()


def recall_misfiled(ledger: Ledger, new: RevisionRow, is_retraction: bool) -> None:
    """Recall the revisions before a new one if they are another patient's or another study's."""
    has_moved = is_retraction and _has_lost_instances(ledger, new.study_id)
    for older in revisions.of_slot(ledger, new.study_id, new.slot)[:-1]:
        if has_moved or patient_of(older) not in ((), patient_of(new)):
            _recall(ledger, older, Recall.MISFILED)


def recall_ended(ledger: Ledger, current: RevisionRow) -> None:
    """Recall all revisions of a slot that ends with nothing to supersede them."""
    patient_id = studies.get(ledger, current.study_id).patient_id
    is_misfiled = current.filed_under.get("PatientID", patient_id) != patient_id
    is_misfiled = is_misfiled or _has_lost_instances(ledger, current.study_id)
    for revision in revisions.of_slot(ledger, current.study_id, current.slot):
        _recall(ledger, revision, Recall.MISFILED if is_misfiled else Recall.WITHDRAWN)


def _has_lost_instances(ledger: Ledger, study_id: int) -> bool:
    """Tell whether instances of a study have come again as part of another."""
    return any(one.has_moved for one in instances.of_study(ledger, study_id))


def _recall(ledger: Ledger, revision: RevisionRow, why: Recall) -> None:
    """Mark a revision's entries at each destination that may have it. It can then never stand."""
    entries = [one for one in outbox.of_revision(ledger, revision) if one.may_have_arrived]
    if entries and not revision.recall:
        revisions.update(ledger, revision.id, recall=why, is_withdrawn=True)
        for entry in entries:
            outbox.update(ledger, entry.id, needs_recall=True, awaits_commitment=False)
