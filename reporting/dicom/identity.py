"""Copies the patient and study of a source image as valid elements that any result can carry."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date
from math import isfinite

from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue

from reporting.strings import bounded

_REQUIRED = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_OPTIONAL = (
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "OtherPatientIDsSequence",
    "IssuerOfAccessionNumberSequence",
    "AdmissionID",
    "IssuerOfAdmissionIDSequence",
    "StudyDescription",
    "ProcedureCodeSequence",
    "PatientAge",
    "PatientSize",
    "PatientWeight",
    "TimezoneOffsetFromUTC",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
    "DeidentificationMethodCodeSequence",
    "LongitudinalTemporalInformationModified",
)
# The Clinical Trial Subject module is valid only when whole (PS3.3 C.7.1.3).
_TRIAL_NEEDS_VALUE = (
    "ClinicalTrialSponsorName",
    "ClinicalTrialProtocolID",
    "ClinicalTrialSubjectID",
)
_TRIAL_MAY_BE_EMPTY = ("ClinicalTrialProtocolName", "ClinicalTrialSiteID", "ClinicalTrialSiteName")
_CODE_KEYWORDS = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
_REQUIRED_IN_ITEMS = {
    "OtherPatientIDsSequence": ("PatientID", "TypeOfPatientID"),
    "ProcedureCodeSequence": _CODE_KEYWORDS,
    "DeidentificationMethodCodeSequence": _CODE_KEYWORDS,
}
_GB2312_ESCAPE = "\x1b$)A"  # pydicom 3.0 leaves it in what it decodes from ISO 2022 IR 58.
_KEPT_VRS = ("CS", "LO", "LT", "PN", "SH", "SQ", "ST", "UC", "UI", "UR", "UT")


def patient_and_study(source: Dataset) -> Dataset:
    """Return the source's patient and study, with faulty values repaired or left empty.

    Text is decoded, so that it can be written in UTF-8. Identifiers are never changed.
    """
    clean = Dataset()
    always = list(_REQUIRED)
    if all(_cleaned(source, keyword).value for keyword in _TRIAL_NEEDS_VALUE):
        always += (*_TRIAL_NEEDS_VALUE, *_TRIAL_MAY_BE_EMPTY)
    for keyword in (*always, *_OPTIONAL):
        element = _cleaned(source, keyword)
        if keyword in always or not element.is_empty:
            clean.add(element)
    names_method = (
        "DeidentificationMethod" in clean or "DeidentificationMethodCodeSequence" in clean
    )
    if clean.get("PatientIdentityRemoved") == "YES" and not names_method:  # The flag requires one.
        clean.DeidentificationMethod = "Not stated in the source images"
    return clean


def _cleaned(source: Dataset, keyword: str) -> DataElement:
    """Return a valid copy of one element, which is empty if the source has no usable value."""
    vr = dictionary_VR(keyword)
    try:
        value = source.get(keyword)
    except Exception:  # pydicom parses on first access, and fails in many ways on a damaged value.
        if keyword in _REQUIRED:
            raise
        value = None
    if vr == "SQ":
        items = (_cleaned_item(item) for item in value or () if isinstance(item, Dataset))
        needed = _REQUIRED_IN_ITEMS.get(keyword, ())
        return DataElement(keyword, vr, [i for i in items if i and all(k in i for k in needed)])
    parts = value if isinstance(value, MultiValue) else [value]
    text = "\\".join(str(part) for part in parts if part is not None)
    text = text.replace(_GB2312_ESCAPE, "")
    repair = _REPAIRS.get(keyword) or _REPAIRS.get(vr)
    return DataElement(keyword, vr, repair(text.strip()) if repair else text)


def _cleaned_item(source: Dataset) -> Dataset:
    """Return a valid copy of the texts and nested sequences in the item of a sequence."""
    item = Dataset()
    for keyword in source.dir():
        is_kept = dictionary_VR(keyword) in _KEPT_VRS and keyword != "SpecificCharacterSet"
        if is_kept and not (element := _cleaned(source, keyword)).is_empty:
            item.add(element)
    return item


def _keep_if_matching(pattern: str) -> Callable[[str], str]:
    """Return a repair that keeps a text which fits the pattern, and empties any other."""
    return lambda text: text if re.fullmatch(pattern, text, re.ASCII) else ""


def _repaired_date(text: str) -> str:
    """Return a date without separators, or nothing if there is no such day."""
    digits = _keep_if_matching(r"[12]\d{7}")(re.sub("[./-]", "", text))
    try:
        date.fromisoformat(digits)
    except ValueError:
        return ""
    return digits


def _repaired_time(text: str) -> str:
    """Return a time without separators, or nothing if there is no such time."""
    valid = _keep_if_matching(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?")
    return valid(text.replace(":", "")[:13])


def _positive_decimal(text: str) -> str:
    """Return a positive number as a Decimal String, or nothing for any other text."""
    try:
        value = float(text)
    except ValueError:
        return ""
    return f"{value:.10g}" if isfinite(value) and value > 0 else ""


_REPAIRS: dict[str, Callable[[str], str]] = {
    "AS": _keep_if_matching(r"\d{3}[DWMY]"),
    "DA": _repaired_date,
    "DS": _positive_decimal,
    "TM": _repaired_time,
    "CodeMeaning": bounded,
    "LongitudinalTemporalInformationModified": _keep_if_matching("UNMODIFIED|MODIFIED|REMOVED"),
    "PatientIdentityRemoved": _keep_if_matching("YES|NO"),
    "PatientSex": lambda text: _keep_if_matching("M|F|O|MALE|FEMALE|OTHER")(text.upper())[:1],
    "StudyDescription": bounded,
    "TimezoneOffsetFromUTC": _keep_if_matching(r"[+-](0\d|1[0-4])[0-5]\d"),
}
