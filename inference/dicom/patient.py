"""Reads the clinical variables that a DICOM header holds."""

from __future__ import annotations

import re

from inference.case import Clinical
from inference.dicom.elements import Elements, parse_date

_YEARS_PER_UNIT = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}
_OLDEST_YEARS = 115


def read_patient(elements: Elements) -> Clinical:
    """Return the patient's age and sex, each of them None if it is missing or implausible."""
    sex = elements.text("PatientSex").upper()
    return Clinical(age_years=_age_years(elements), sex=sex if sex in ("M", "F", "O") else None)


def _age_years(elements: Elements) -> float | None:
    """Return the age from PatientAge, or else from the birth date, or None.

    Anonymisers write 000Y, 999Y and birth dates at the start of the 20th century. These give None.
    """
    if stated := re.fullmatch(r"([0-9]{1,3})([DWMY]?)", elements.text("PatientAge").upper()):
        age_years = int(stated[1]) * _YEARS_PER_UNIT[stated[2]]
        if 0 < age_years <= _OLDEST_YEARS:
            return age_years
    born, scanned = (parse_date(elements.text(name)) for name in ("PatientBirthDate", "StudyDate"))
    if not born or not scanned or born.year <= 1901:
        return None
    years = scanned.year - born.year - ((scanned.month, scanned.day) < (born.month, born.day))
    return float(years) if 0 < years <= _OLDEST_YEARS else None
