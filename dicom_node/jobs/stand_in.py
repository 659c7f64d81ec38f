"""Gives a page without numbers its patient and study when the stored image cannot be read.

Such a page may have to retract a wrong report, so one damaged file must not keep it back.
"""

from io import BytesIO

from pydicom import Dataset, FileMetaDataset, config, uid

from dicom_node.ledger import instances, revisions
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.jobs import JobRow
from dicom_node.spool.location import Location, SpoolDamaged
from inference.dicom.header import Header


def readable_identity(ledger: Ledger, job: JobRow, sop_uid: str, location: Location) -> bytes:
    """Return an instance's bytes or, if they are lost, a file with what the ledger knows of it."""
    try:
        return location.read()
    except (SpoolDamaged, OSError):
        (row,) = (one for one in instances.of_study(ledger, job.study_id) if one.sop_uid == sop_uid)
        header = Header.from_json(row.header)
    # A header lacks the birth date and sex, without which the current result would seem misfiled.
    current = revisions.current(ledger, job.study_id, job.slot)
    is_same_patient = current and current.filed_under.get("PatientID") == header.patient_id
    return _encoded(header, current.filed_under if current and is_same_patient else {})


def _encoded(header: Header, further_tags: dict[str, str]) -> bytes:
    """Return a DICOM file with a header's patient and study, and no image."""
    tags = further_tags | {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": header.sop_class_uid,
        "SOPInstanceUID": header.sop_uid,
        "StudyInstanceUID": header.study_uid,
        "SeriesInstanceUID": header.series_uid,
        "Modality": header.modality,
        "PatientID": header.patient_id,
        "IssuerOfPatientID": header.issuer,
        "PatientName": header.patient_name,
        "AccessionNumber": header.accession,
        "StudyDate": header.study_date.replace("-", ""),
        "StudyDescription": header.study_description,
    }
    dataset, file = Dataset(), BytesIO()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    with config.disable_value_validation():  # The values are a sender's, and may bend the rules.
        dataset.update(tags)  # type: ignore[arg-type]
        dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
