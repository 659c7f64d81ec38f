"""Gives every object of a report the same patient, study, equipment and time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from io import BytesIO
from typing import Any

from highdicom import SOPClass
from pydicom import Dataset
from pydicom.charset import convert_encodings
from pydicom.uid import ExplicitVRLittleEndian

from inference.dicom.authorship import BLANK_LABEL, digest_label
from inference.dicom.instance import open_instance
from inference.findings import Findings
from reporting.dicom import codes
from reporting.dicom.encoding import code, item, set_sequence
from reporting.strings import bounded
from reporting.values import PRODUCT, Issue, Kind, Result, SeriesRole, review_notice

_UTF_8 = "ISO_IR 192"


@dataclass(frozen=True)
class Envelope:
    """What all the objects of one report have in common."""

    findings: Findings
    issue: Issue
    identity: Dataset  # The elements that `patient_and_study` returns
    series_index: int = 0  # Which of a scan's source series a SEG or RTSTRUCT lies on

    @property
    def version(self) -> str:
        """Return the software's version as a DICOM string."""
        return bounded(self.issue.software_version)

    @property
    def study_date(self) -> date | None:
        """Return the day of the scan, if the source gives it."""
        digits = self.identity.StudyDate
        return date.fromisoformat(digits) if digits else None

    def local(self, moment: datetime) -> datetime:
        """Return a time in the source's time zone, which holds for every time in an object."""
        offset = self.identity.get("TimezoneOffsetFromUTC")
        if offset and moment.tzinfo:
            return moment.astimezone(datetime.strptime(offset, "%z").tzinfo)
        return moment

    def arguments(self, kind: SeriesRole, number: int = 1, *salt: object) -> dict[str, Any]:
        """Return the arguments that all of highdicom's constructors take, for one instance.

        They leave out the patient, whose name highdicom would log. `salt` enters the UID.
        """
        style, findings, series = self.issue.style, self.findings, str(kind)
        if self.series_index:
            findings = replace(findings, subject=f"{findings.subject} part {self.series_index + 1}")
            series = f"{kind} {self.series_index}"
        return {
            "study_instance_uid": self.identity.StudyInstanceUID,
            "series_instance_uid": self.issue.uid(series),
            "series_number": style.number(findings, self.issue, kind),
            "series_description": style.description(findings, self.issue, kind),
            "sop_instance_uid": self.issue.uid(series, number, *salt),
            "instance_number": number,
            "manufacturer": PRODUCT,
            "manufacturer_model_name": PRODUCT,
            "software_versions": self.version,
            "device_serial_number": bounded(self.issue.device_uid),
            "transfer_syntax_uid": ExplicitVRLittleEndian,
        }

    def start(self, kind: Kind, sop_class_uid: str, attributes: Mapping[str, object]) -> Dataset:
        """Return a new data set with these attributes, as the only instance of its series."""
        modality = "DOC" if kind == "pdf" else kind.upper()
        dataset = SOPClass(sop_class_uid=sop_class_uid, modality=modality, **self.arguments(kind))
        for keyword, value in attributes.items():
            setattr(dataset, keyword, value)
        return dataset

    def seal(self, kind: Kind, dataset: Dataset, png: bytes | None = None) -> Result:
        """Add the patient, study, times and equipment to a data set, and encode it as a file."""
        dataset.SpecificCharacterSet = _UTF_8
        dataset.update(self.identity)
        if kind == "capture":
            dataset.DerivationDescription = review_notice(self.findings, briefly=True)
        # highdicom has put the clock's time in some of these.
        created = self.issue.created
        series = self.issue.series_created or created
        for event, moment in {
            "InstanceCreation": created,
            "StructureSet" if kind == "rtstruct" else "Content": created,
            "Series": series,
        }.items():
            setattr(dataset, f"{event}Date", f"{self.local(moment):%Y%m%d}")
            setattr(dataset, f"{event}Time", f"{self.local(moment):%H%M%S}")
        equipment = item(
            PurposeOfReferenceCodeSequence=code(codes.PROCESSING_EQUIPMENT),
            Manufacturer=PRODUCT,
            ManufacturerModelName=PRODUCT,
            SoftwareVersions=self.version,
            DeviceUID=self.issue.device_uid,
        )
        set_sequence(dataset, "ContributingEquipmentSequence", [equipment])

        # If pydicom believes the encoding unchanged, it writes our sequences without parsing them.
        dataset.set_original_encoding(False, True, convert_encodings(_UTF_8))
        file = BytesIO()
        dataset.save_as(file, enforce_file_format=True)
        data = file.getvalue()
        if kind in ("seg", "rtstruct"):  # The digest is of the bytes, as when they come back.
            data = data.replace(BLANK_LABEL.encode(), digest_label(open_instance(data)).encode(), 1)
        uids = (dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID)
        sop_class_uid, sop_uid, series_uid = map(str.__str__, uids)
        return Result(kind, sop_class_uid, sop_uid, series_uid, data, png)
