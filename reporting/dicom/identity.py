"""The patient and study of a source, as clean elements that any result can carry."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date
from math import isfinite

from pydicom import DataElement, Dataset
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue

from reporting.strings import bounded

_ALWAYS = (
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
_WHERE_KNOWN = (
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
)
# Modules that are valid only when whole: what each needs, and what it must have even if empty.
_WHOLE_MODULES = (
    (("PatientIdentityRemoved", "DeidentificationMethod"), ()),
    (
        ("ClinicalTrialSponsorName", "ClinicalTrialProtocolID", "ClinicalTrialSubjectID"),
        ("ClinicalTrialProtocolName", "ClinicalTrialSiteID", "ClinicalTrialSiteName"),
    ),
)
_ITEMS_NEED = {
    "OtherPatientIDsSequence": ("PatientID", "TypeOfPatientID"),
    "ProcedureCodeSequence": ("CodeValue", "CodingSchemeDesignator", "CodeMeaning"),
}
_GB2312_ESCAPE = "\x1b$)A"  # pydicom 3.0 leaves it in what it decodes from ISO 2022 IR 58.
_KEPT_VRS = ("CS", "LO", "LT", "PN", "SH", "SQ", "ST", "UC", "UI", "UR", "UT")


def patient_and_study(source: Dataset) -> Dataset:
    """Text is decoded, so that it can be written in UTF-8. Identifiers are never changed."""
    clean = Dataset()
    always = list(_ALWAYS)
    for needed, others in _WHOLE_MODULES:
        if all(_cleaned(source, keyword).value for keyword in needed):
            always += (*needed, *others)
    for keyword in (*always, *_WHERE_KNOWN):
        element = _cleaned(source, keyword)
        if keyword in always or not element.is_empty:
            clean.add(element)
    return clean


def _cleaned(source: Dataset, keyword: str) -> DataElement:
    vr = dictionary_VR(keyword)
    try:
        value = source.get(keyword)
    except Exception:  # pydicom parses on first access, and fails in many ways on a damaged value.
        if keyword in _ALWAYS:
            raise
        value = None
    if vr == "SQ":
        items = (_item(item) for item in value or () if isinstance(item, Dataset))
        needed = _ITEMS_NEED.get(keyword, ())
        return DataElement(keyword, vr, [i for i in items if i and all(k in i for k in needed)])
    parts = value if isinstance(value, MultiValue) else [value]
    text = "\\".join(str(part) for part in parts if part is not None)
    text = text.replace(_GB2312_ESCAPE, "")
    repair = _REPAIRS.get(keyword) or _REPAIRS.get(vr)
    return DataElement(keyword, vr, repair(text.strip()) if repair else text)


def _item(source: Dataset) -> Dataset:
    item = Dataset()
    for keyword in source.dir():
        is_kept = dictionary_VR(keyword) in _KEPT_VRS and keyword != "SpecificCharacterSet"
        if is_kept and not (element := _cleaned(source, keyword)).is_empty:
            item.add(element)
    return item


def _matching(pattern: str) -> Callable[[str], str]:
    return lambda text: text if re.fullmatch(pattern, text, re.ASCII) else ""


def _date(text: str) -> str:
    digits = _matching(r"[12]\d{7}")(re.sub("[./-]", "", text))
    try:
        date.fromisoformat(digits)
    except ValueError:
        return ""
    return digits


def _time(text: str) -> str:
    valid = _matching(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?")
    return valid(text.replace(":", "")[:13])


def _positive_decimal(text: str) -> str:
    try:
        value = float(text)
    except ValueError:
        return ""
    return f"{value:.10g}" if isfinite(value) and value > 0 else ""


_REPAIRS: dict[str, Callable[[str], str]] = {
    "AS": _matching(r"\d{3}[DWMY]"),
    "DA": _date,
    "DS": _positive_decimal,
    "TM": _time,
    "CodeMeaning": bounded,
    "PatientIdentityRemoved": _matching("YES|NO"),
    "PatientSex": lambda text: _matching("M|F|O|MALE|FEMALE|OTHER")(text.upper())[:1],
    "StudyDescription": bounded,
    "TimezoneOffsetFromUTC": _matching(r"[+-](0\d|1[0-4])[0-5]\d"),
}
