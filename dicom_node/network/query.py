"""Finds studies in an archive and has it send them to the node: C-FIND, then C-MOVE."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydicom import Dataset
from pynetdicom.association import Association
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StudyRootQueryRetrieveInformationModelFind as FIND,
)
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StudyRootQueryRetrieveInformationModelMove as MOVE,
)

from dicom_node.network.answer import Unreachable
from dicom_node.network.transport import keep_waiting
from inference.errors import InputError

SOP_CLASSES = (FIND, MOVE)
_PENDING = (0xFF00, 0xFF01)
_UNKNOWN_DESTINATION, _SOME_TROUBLE = 0xA801, 0xB000
_REFUSAL_CURE = "the node's log says why, if it refused them"


@dataclass(frozen=True)
class FoundStudy:
    """A study that an archive listed in answer to a C-FIND."""

    uid: str
    accession: str
    date: str
    modalities: frozenset[str]


@dataclass(frozen=True)
class MoveResult:
    """An archive's own account of a C-MOVE. Only the node can tell what really came."""

    sent: int  # 0 also if it gave no count
    problem: str  # The cause and the cure, or "" if it says that it sent everything


def check_services(association: Association) -> None:
    """Raise `Unreachable` unless the archive has accepted both C-FIND and C-MOVE."""
    if {context.abstract_syntax for context in association.accepted_contexts} != set(SOP_CLASSES):
        raise Unreachable("it offers this node no C-FIND and C-MOVE; allow them there")


def find(association: Association, keyword: str, value: str) -> Iterator[FoundStudy]:
    """Yield the studies whose attribute `keyword` is `value`. A StudyDate is given as a range."""
    if not value or set(value) & set("*?\\") or len(value) > 64:
        raise InputError(f"'{value[:70]}' cannot be searched for: it must name one {keyword}.")
    query = Dataset()
    query.SpecificCharacterSet = "ISO_IR 100" if value.isascii() else "ISO_IR 192"
    query.QueryRetrieveLevel = "STUDY"
    query.StudyInstanceUID = query.AccessionNumber = query.StudyDate = query.ModalitiesInStudy = ""
    setattr(query, keyword, value)
    for status, match in association.send_c_find(query, FIND):
        if status.get("Status") not in (0, *_PENDING):
            raise Unreachable(failure("C-FIND", status))
        # An archive that doesn't support a key ignores it, and answers with every study.
        if match and match.get("StudyInstanceUID") and _answers_query(match, keyword, value):
            listed = match.get("ModalitiesInStudy") or ()
            yield FoundStudy(
                str(match.StudyInstanceUID),
                str(match.get("AccessionNumber") or ""),
                str(match.get("StudyDate") or ""),
                frozenset([listed] if isinstance(listed, str) else listed),
            )


def _answers_query(match: Dataset, keyword: str, value: str) -> bool:
    """Tell whether a study that the archive listed really has the value that was asked for."""
    answer = str(match.get(keyword) or "").strip()
    if keyword == "StudyDate":
        first, last = value.split("-")
        return first <= answer <= last
    return answer.casefold() == value.casefold()


def move(
    association: Association, study_uid: str, ae_title: str, is_arriving: Callable[[], bool]
) -> MoveResult:
    """Have the archive send a study to `ae_title`, and return what it says became of that.

    Pending responses are optional (PS3.4 C.4.2.3.1), so silence is no timeout while `is_arriving`.
    """
    query = Dataset()
    query.QueryRetrieveLevel, query.StudyInstanceUID = "STUDY", study_uid
    keep_waiting(association, is_arriving)
    *_, (status, _) = association.send_c_move(query, ae_title, MOVE)
    code, failed = status.get("Status"), status.get("NumberOfFailedSuboperations") or 0
    sent = sum(status.get(f"NumberOf{kind}Suboperations") or 0 for kind in ("Completed", "Warning"))
    if code == _UNKNOWN_DESTINATION:
        return MoveResult(0, f"it does not know {ae_title}; register the node's address there")
    if failed and sent:
        return MoveResult(sent, f"{failed} of {failed + sent} failed; {_REFUSAL_CURE}")
    # B000 also stands for instances that were stored with a warning.
    has_only_warnings = code == _SOME_TROUBLE and status.get("NumberOfWarningSuboperations")
    if failed or not (code == 0 or has_only_warnings):
        return MoveResult(sent, f"{failure('C-MOVE', status)}; {address_cure(ae_title)}")
    return MoveResult(sent, "")


def address_cure(ae_title: str) -> str:
    """Return what to check when an archive's instances do not reach the node."""
    return f"check that it knows {ae_title}'s address, and read the node's log for refusals"


def failure(service: str, status: Dataset) -> str:
    """Describe a failed or missing response in words for the user."""
    if "Status" not in status:
        return f"{service} got no answer within the destination's timeout_s"
    return f"{service} failed with status {status.Status:04X}"
