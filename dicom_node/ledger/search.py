"""Finds studies by what a user types, whatever its letter case, accents and punctuation.

Each study keeps its words in the column `search_text`, which an index covers.
"""

import re
from dataclasses import dataclass

from inference.text.words import compact

_BETWEEN_WORDS = re.compile(r"[\s^=,;]+")  # A DICOM name has "^" and "=" between its parts.
_DATE = re.compile(r"^(\d{4})[./]?(\d\d)[./]?(\d\d)$")
_UID = re.compile(r"\d+(\.\d+){3,}")
_MOST_WORDS = 8


@dataclass(frozen=True)
class Condition:
    """A condition in SQL, with the values of its placeholders."""

    sql: str
    values: tuple[str, ...]


def search_text(name: str, patient_id: str, accession: str, description: str, date: str) -> str:
    """Return the words by which a study is found.

    The date keeps its hyphens, so that a short number matches only digits that a user sees.
    """
    words = _BETWEEN_WORDS.split(f"{name} {patient_id} {accession} {description}")
    return " ".join([*map(compact, words), date])


def matching(text: str, uid_column: str = "uid") -> Condition:
    """Return the condition that a row has each word of `text`, or has it as its whole UID."""
    words = [word for word in _BETWEEN_WORDS.split(text) if word][:_MOST_WORDS]
    tests, values = [], list[str]()
    for word in words:
        spellings = {compact(word) or word}
        if word[0].isdigit():
            spellings.add(_DATE.sub(r"\1-\2-\3", word))
        either = ["instr(search_text, ?)"] * len(spellings)
        values += spellings
        if _UID.fullmatch(word):
            either.append(f"{uid_column} = ?")
            values.append(word)
        tests.append(f"({' OR '.join(either)})")
    return Condition(" AND ".join(tests) or "1", tuple(values))
