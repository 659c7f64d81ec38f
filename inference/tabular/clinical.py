"""Clinical variables as people type them: in a site's CSV, a cohort file or the console."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from inference.case import Clinical
from inference.errors import InputError
from inference.tabular.cells import is_blank, parse_count, parse_flag, parse_number, yes_or_no
from inference.tabular.tables import Sheet, SheetRow, read_table
from inference.text.words import compact

MAX_BYTES = 16 * 2**20

ACCESSION = ("accession", "accession number", "accession no", "accession nr", "acc no")
STUDY_UID = ("study uid", "study instance uid")
HEADINGS: Mapping[str, tuple[str, ...]] = {
    "age_years": ("age years", "age", "age y", "age yr", "age yrs", "age at diagnosis"),
    "sex": ("sex", "gender"),
    "stage": ("stage", "ann arbor stage", "stage ann arbor", "ann arbor", "lugano stage"),
    "performance_status": (
        *("performance status", "who performance status", "ecog performance status"),
        *("ecog", "ecog ps", "ecog status", "who", "who ps", "who status", "ps"),
    ),
    "ldh_raised": ("ldh raised", "raised ldh", "ldh elevated", "elevated ldh", "ldh high", "ldh"),
    "extranodal_sites": ("extranodal sites", "number of extranodal sites", "extranodal"),
    "baseline_confirmed": ("baseline confirmed", "baseline"),
    "ldh_value": ("ldh value", "ldh level", "ldh u l", "ldh iu l", "serum ldh"),
    "ldh_upper_limit": (
        *("ldh upper limit", "ldh upper limit u l", "ldh upper limit of normal", "ldh limit"),
        *("ldh uln", "ldh uln u l", "uln ldh", "uln"),
    ),
    "major_organ": ("major organ", "major organ involved", "major organ involvement"),
}

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
# Ann Arbor's letters (symptoms, extranodal, spleen, bulk) don't change the stage.
_STAGE = re.compile(r"(?:stage\s*)?(iv|i{1,3}|[1-4](?:[.,]0+)?)(?:[\s(),+-]|bulky|[abesx])*\.?")


def _age(text: str) -> float:
    """Read an age in years, with or without its unit."""
    years = parse_number(re.sub(r"(?i)\s*y(ears?|rs?)?$", "", text), "," if "," in text else ".")
    if not 0 <= years <= 120:
        raise ValueError("is not an age from 0 to 120 years.")
    return years


def _sex(text: str) -> str | None:
    """Read a sex as M, F or O. A site's own codes, such as 1 and 2, give None."""
    return {"m": "M", "male": "M", "f": "F", "female": "F", "o": "O", "other": "O"}.get(
        compact(text)
    )


def _stage(text: str) -> int:
    """Read an Ann Arbor stage, in Arabic or Roman numerals, as 1 to 4."""
    match = _STAGE.fullmatch(unicodedata.normalize("NFKC", text).strip().casefold())
    if not match:
        raise ValueError("is not one stage. Write 1 to 4, or I to IV.")
    return _ROMAN.get(match[1]) or int(match[1][0])


def _ldh_raised(text: str) -> bool:
    """Read whether LDH is raised. A bare value is refused, since laboratories' limits differ."""
    words = {"raised": True, "elevated": True, "high": True, "normal": False, "low": False}
    raised = words.get(compact(text), yes_or_no(text))
    if raised is None:
        raise ValueError(
            "does not say if LDH is above your laboratory's limit. Write yes or no, "
            "or give that limit as ldh_upper_limit."
        )
    return raised


def _ldh_amount(text: str) -> float:
    """Read a concentration of LDH, with or without U/L."""
    amount = parse_number(re.sub(r"(?i)\s*i?u/l$", "", text))
    if amount <= 0:
        raise ValueError("is not above 0. Leave it empty if it is not known.")
    return amount


def _ldh_value(text: str) -> float | None:
    """Read a measured LDH. A word in its place, such as "haemolysed", means that there is none."""
    return _ldh_amount(text) if any(map(str.isdigit, text)) else None


def _holds_ldh_value(texts: Mapping[str, str]) -> bool:
    """Return whether the text for `ldh_raised`, whose heading may be just "LDH", is a value."""
    text = texts.get("ldh_raised", "")
    is_amount = any(map(str.isdigit, text)) and yes_or_no(text) is None
    return is_amount and "ldh_upper_limit" in texts and "ldh_value" not in texts


def _consistent(fields: Mapping[str, Any], place: str) -> Clinical:
    """Return the variables. Raises `InputError` if LDH's value contradicts `ldh_raised`."""
    clinical = Clinical(**fields)
    if fields.get("ldh_raised") not in (None, clinical.ldh_raised):
        raise InputError(
            f"{place}: an LDH of {clinical.ldh_value:g} with a limit of "
            f"{clinical.ldh_upper_limit:g} is {'' if clinical.ldh_raised else 'not '}raised, "
            "but ldh_raised says otherwise. Correct it, or leave it empty."
        )
    return clinical


_PARSERS: Mapping[str, Callable[[str], Any]] = {
    "age_years": _age,
    "sex": _sex,
    "stage": _stage,
    "performance_status": lambda text: parse_count(re.sub(r"(?i)^(ecog|who|ps)", "", text), 4),
    "ldh_raised": _ldh_raised,
    "extranodal_sites": lambda text: 0 if compact(text) == "none" else parse_count(text, 30),
    "baseline_confirmed": parse_flag,
    "ldh_value": _ldh_value,
    "ldh_upper_limit": _ldh_amount,
    "major_organ": parse_flag,
}


class ClinicalFile(dict[str, Clinical]):
    """A site's clinical variables, by accession number and by study UID."""

    problems: tuple[str, ...] = ()  # Why a row was left out, with its number


def parse_clinical(values: Mapping[str, str]) -> Clinical:
    """Read typed variables, keyed by `Clinical`'s fields or their usual headings.

    Other keys are passed over. Raises `InputError` for a value that cannot be read.
    """
    given = {compact(key): text for key, text in values.items() if not is_blank(text)}
    texts = {
        field: text
        for field, headings in HEADINGS.items()
        if (text := next((given[compact(name)] for name in headings if compact(name) in given), ""))
    }
    if _holds_ldh_value(texts):
        texts["ldh_value"] = texts.pop("ldh_raised")
    fields = {}
    for field, text in texts.items():
        try:
            fields[field] = _PARSERS[field](text.strip())
        except ValueError as error:
            raise InputError(f'{field}: "{text[:60]}" {error}') from None
    return _consistent(fields, "ldh_raised")


def clinical_columns(table: Sheet) -> dict[str, str]:
    """Return the heading of each clinical variable that the table has."""
    return {field: found for field, names in HEADINGS.items() if (found := table.find(*names))}


def clinical_of(row: SheetRow, columns: Mapping[str, str]) -> Clinical:
    """Read one row's variables from the `columns` that `clinical_columns` found."""
    filled = {name: column for name, column in columns.items() if not is_blank(row[column])}
    if _holds_ldh_value({name: row[column] for name, column in filled.items()}):
        filled["ldh_value"] = filled.pop("ldh_raised")
    fields: dict[str, Any] = {name: row.parse(filled[name], _PARSERS[name]) for name in filled}
    return _consistent(fields, row.place())


def age_and_sex_of(row: SheetRow, columns: Mapping[str, str]) -> Clinical:
    """Read a row's age and sex only to describe a cohort. An age such as ">89" is unknown."""
    try:
        age_years = row.parse(columns.get("age_years"), _age)
    except InputError:
        age_years = None
    return Clinical(age_years, row.parse(columns.get("sex"), _sex))


def read_clinical(path: Path) -> ClinicalFile:
    """Read a site's clinical file. A bad row is left out and named in `problems`."""
    headings = [*ACCESSION, *STUDY_UID, *(name for names in HEADINGS.values() for name in names)]
    table = read_table(path, headings, MAX_BYTES)
    keys = [column for names in (ACCESSION, STUDY_UID) if (column := table.find(*names))]
    columns = clinical_columns(table)
    if not keys:
        raise InputError(f'{path.name} needs a column "accession" or "study_uid".')
    if not columns:
        raise InputError(f"{path.name} needs one of the columns {', '.join(HEADINGS)}.")

    known, problems, spoiled = ClinicalFile(), [], set()
    for row in table.rows:
        studies: list[str] = []
        try:
            studies = _studies(row, keys)
            clinical = clinical_of(row, columns)
            for study in studies if clinical != Clinical() else ():
                known[study] = _merged(row, known.get(study, Clinical()), clinical)
        except InputError as error:
            problems.append(str(error))
            spoiled.update(studies)  # The bad row may be the correction of a good one.
    for study in spoiled:
        known.pop(study, None)
    known.problems = tuple(problems)
    return known


def _studies(row: SheetRow, keys: Iterable[str]) -> list[str]:
    """Return the accession number and study UID that a row gives."""
    studies = [text for key in keys if not is_blank(text := identifier(row, key))]
    if not studies:
        raise InputError(f"{row.place()}: it has no accession number or study UID.")
    return studies


def identifier(row: SheetRow, column: str | None) -> str:
    """Return a cell that names a study or patient, unless a spreadsheet has rounded it."""
    if re.fullmatch(r"\d([.,]\d+)?E\+\d\d", row[column]):
        raise InputError(
            f"{row.place(column)}: a spreadsheet has rounded this number. "
            "Format the column as text and enter it again."
        )
    return row[column]


def _merged(row: SheetRow, earlier: Clinical, later: Clinical) -> Clinical:
    """Combine two rows' variables for one study. Raises `InputError` if they contradict."""
    fields = asdict(earlier)
    for name, value in asdict(later).items():
        if value is None:
            continue
        if fields[name] not in (None, value):
            raise InputError(
                f"{row.place()}: an earlier row gives this study another {name}. Keep one row."
            )
        fields[name] = value
    return _consistent(fields, row.place())
