"""Erases one patient from the node, whether or not it is running."""

from dicom_node.config.model import Config
from dicom_node.ledger import erasure, segments, studies, trash
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.state import State
from dicom_node.ledger.studies import StudyRow
from dicom_node.revisions import journal
from dicom_node.runtime import lock
from dicom_node.scheduling import index, retention
from dicom_node.scheduling.erase import erase_studies
from dicom_node.spool.segments import Spool
from inference.errors import InputError

_UNFINISHED = (State.RECEIVING, State.QUEUED, State.RUNNING)


def find_studies(config: Config, patient_id: str) -> list[StudyRow]:
    """Return the studies that hold anything of a patient, including what a crash left unentered."""
    ledger = Ledger(config.node.data_dir)
    if not lock.is_claimed(ledger.data_dir):
        with lock.claim(ledger.data_dir):
            index.recover(ledger, config, Spool(ledger.data_dir))
            retention.remove_unpublished_results(ledger)
    return [studies.get(ledger, one) for one in erasure.studies_naming(ledger, patient_id)]


def forget_studies(config: Config, found: list[StudyRow], patient_id: str, actor: str) -> None:
    """Erase studies for good. Raises `InputError`, and erases nothing, if one cannot go yet.

    With no studies, it only finishes an erasure that was interrupted.
    """
    ledger = Ledger(config.node.data_dir)
    if found:
        with ledger.transaction():
            for study in found:
                _require_erasable(ledger, studies.get(ledger, study.id), patient_id)
            erase_studies(ledger, [study.id for study in found], "forgot a patient", actor)
            journal.erase(ledger, [study.uid for study in found])
    trash.empty(ledger)
    if left := trash.paths(ledger):
        path = ledger.data_dir / left[0]
        raise InputError(f"{path} cannot be deleted. Delete it, and run this again.")
    if obstacle := ledger.scrub():
        raise InputError(f"The ledger still has traces: {obstacle}. Mend that, and run this again.")


def _require_erasable(ledger: Ledger, study: StudyRow, patient_id: str) -> None:
    """Raise `InputError` if a study is still arriving, or if another patient's result would go."""
    if segments.has_open(ledger, study.id):
        raise InputError(f"Study {study.id} is still being sent. Run this again when it has come.")
    if study.patient_id != patient_id and (
        study.state in _UNFINISHED or studies.is_owed(ledger, study.id)
    ):
        raise InputError(
            f"Study {study.id} is now another patient's, whose result is not yet delivered. "
            "Run this again when it is, or withdraw it in the console."
        )
