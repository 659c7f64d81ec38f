"""Keeps the objects of two patients out of one case."""

from __future__ import annotations

from inference.dicom.header import Header
from inference.errors import Decline


def check_same_patient(header: Header, identity: Header) -> None:
    """Raise `Decline` unless `header` names the same patient as `identity`."""
    issuers = {header.issuer, identity.issuer} - {""}  # Contouring tools drop the issuer.
    if header.patient_id != identity.patient_id or len(issuers) > 1:
        raise Decline(
            f"The {header.modality} series has another PatientID or issuer than the rest of the "
            "study. Correct that in the PACS, and send the study again.",
            "other_patient",
        )
