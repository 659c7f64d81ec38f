"""Writes the rejection note of IHE Imaging Object Change Management (PS3.16 TID 2010)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from io import BytesIO

from pydicom import Dataset, FileMetaDataset, config, uid

from dicom_node import IMPLEMENTATION_UID, __version__
from dicom_node.ledger.revisions import ObjectRow
from dicom_node.revisions.recalls import Recall
from reporting.values import PRODUCT

_FOR_QUALITY = ("113001", "Rejected for Quality Reasons")
_FOR_SAFETY = ("113037", "Rejected for Patient Safety Reasons")
_SERIES_NUMBER = 9999


def rejection_note(
    note: ObjectRow,
    rejected: Sequence[ObjectRow],
    why: str,
    filed_under: Mapping[str, str],
    made_at: datetime,
) -> bytes:
    """Return the Key Object Selection that rejects some objects, under the UIDs of `note`."""
    with config.disable_value_validation():  # Its warnings would quote the patient.
        document = _dataset(**filed_under)
    document.update(
        _dataset(
            SpecificCharacterSet="ISO_IR 192",
            SOPClassUID=note.sop_class_uid,
            SOPInstanceUID=note.sop_uid,
            SeriesInstanceUID=note.series_uid,
            Modality="KO",
            SeriesNumber=_SERIES_NUMBER,
            SeriesDescription="AI rejection note",
            InstanceNumber=1,
            ContentDate=f"{made_at:%Y%m%d}",
            ContentTime=f"{made_at:%H%M%S}",
            Manufacturer=PRODUCT,
            ManufacturerModelName=PRODUCT,
            SoftwareVersions=__version__,
            ReferencedPerformedProcedureStepSequence=[],
            CurrentRequestedProcedureEvidenceSequence=[_evidence(document, rejected)],
            ValueType="CONTAINER",
            ConceptNameCodeSequence=_code(*_FOR_SAFETY if why == Recall.MISFILED else _FOR_QUALITY),
            ContinuityOfContent="SEPARATE",
            ContentTemplateSequence=[_dataset(MappingResource="DCMR", TemplateIdentifier="2010")],
            ContentSequence=[_description(why), *map(_content_item, rejected)],
        )
    )
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    document.file_meta.ImplementationClassUID = uid.UID(IMPLEMENTATION_UID)
    document.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _evidence(document: Dataset, objects: Sequence[ObjectRow]) -> Dataset:
    """Return the item that lists the objects by their study and series."""
    by_series = defaultdict(list)
    for one in objects:
        by_series[one.series_uid].append(sop_reference(one.sop_class_uid, one.sop_uid))
    series = [
        _dataset(SeriesInstanceUID=series_uid, ReferencedSOPSequence=references)
        for series_uid, references in by_series.items()
    ]
    return _dataset(StudyInstanceUID=document.StudyInstanceUID, ReferencedSeriesSequence=series)


def _description(why: str) -> Dataset:
    """Return the content item that gives the reason in words."""
    return _dataset(
        RelationshipType="CONTAINS",
        ValueType="TEXT",
        ConceptNameCodeSequence=_code("113012", "Key Object Description"),
        TextValue=f"Result of {PRODUCT}: {why}",
    )


def _content_item(one: ObjectRow) -> Dataset:
    """Return the content item that names one rejected object."""
    return _dataset(
        RelationshipType="CONTAINS",
        ValueType="IMAGE" if one.kind in ("capture", "seg") else "COMPOSITE",
        ReferencedSOPSequence=[sop_reference(one.sop_class_uid, one.sop_uid)],
    )


def sop_reference(sop_class_uid: str, sop_uid: str) -> Dataset:
    """Return the item of a Referenced SOP Sequence."""
    return _dataset(ReferencedSOPClassUID=sop_class_uid, ReferencedSOPInstanceUID=sop_uid)


def _code(value: str, meaning: str) -> list[Dataset]:
    return [_dataset(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def _dataset(**values: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset
