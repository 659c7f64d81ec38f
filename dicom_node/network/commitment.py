"""The messages of the Storage Commitment Push Model, of which the node is the SCU (PS3.4 J.3)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pydicom.uid import UID
from pynetdicom import build_context, evt
from pynetdicom.presentation import PresentationContext

from dicom_node.runtime import logs

SOP_CLASS, SOP_INSTANCE = UID("1.2.840.10008.1.20.1"), UID("1.2.840.10008.1.20.1.1")
REQUEST_ACTION = 1
_PROCESSING_FAILURE = 0x0110


@dataclass(frozen=True)
class CommitmentReport:
    """What an archive says of the instances in one request."""

    transaction_uid: str
    committed: frozenset[str]
    failed: Mapping[str, int]  # The failure reason, by SOP instance UID


OnReport = Callable[[CommitmentReport], None]


def reporting_context() -> PresentationContext:
    """Return the context in which an archive that calls the node may act as the SCP."""
    context = build_context(SOP_CLASS)
    context.scu_role, context.scp_role = False, True
    return context


def answer_report(event: evt.Event, on_report: OnReport) -> tuple[int, None]:
    """Hand an N-EVENT-REPORT to `on_report`, and return the response's status."""
    try:
        said = event.event_information
        failed = {
            str(item.ReferencedSOPInstanceUID): int(item.get("FailureReason") or 0)
            for item in said.get("FailedSOPSequence") or ()
        }
        listed = said.get("ReferencedSOPSequence") or ()
        committed = frozenset(str(item.ReferencedSOPInstanceUID) for item in listed)
        on_report(CommitmentReport(str(said.TransactionUID), committed - failed.keys(), failed))
    except Exception:  # The request is made again later.
        logs.fault("commitment report not taken")
        return _PROCESSING_FAILURE, None
    return 0, None
