"""Matches words in free text, whatever their letter case, accents and separators.

| To find | Use |
|---|---|
| A user's phrase, such as a setting or a subject's ID | `find`, `contains`, `longest_in` |
| One of our own spellings, given as regular expressions | `word_pattern` on `fold` or `spaced` |
| Whether two headings or cell values are the same | `compact` |
| The words of a heading | `split_words` |
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_ACCENT = re.compile("[\u0300-\u036f]")  # Unicode's block "Combining Diacritical Marks"
_SEPARATORS = re.compile(r"[\W_]+")
# Chinese and Japanese have no spaces, so each sign is a word. So is "+": `T1+C` is not `T1-C`.
_WORD = re.compile(r"\d+|\+|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+")
_BEFORE_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def fold(text: str) -> str:
    """Return `text` in lower case and without accents. Digits and punctuation stay."""
    without_accents = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", without_accents).casefold()


def spaced(text: str) -> str:
    """Return `text` folded, with one space for each run of spaces and punctuation."""
    return _SEPARATORS.sub(" ", fold(text)).strip()


def compact(text: str) -> str:
    """Return `text` folded, without spaces and punctuation: "Patient_ID" gives "patientid"."""
    return _SEPARATORS.sub("", fold(text))


def split_words(text: str) -> list[str]:
    """Return the folded words of `text`: "FollowUp_days2" gives follow, up, days and 2."""
    return _WORD.findall(fold(_BEFORE_CAPITAL.sub(" ", text)))


def word_pattern(alternatives: str) -> re.Pattern[str]:
    """Compile a pattern that finds any of `alternatives` as a whole word in folded text.

    The alternatives are regular expressions, separated by ", " or by line breaks. A space in one
    stands for any separators, or for none. A match may touch a digit, but not a Latin letter.
    """
    parts = (part.strip() for part in re.split(r", |\n", alternatives))
    body = "|".join(filter(None, parts)).replace(" ", "[^a-z0-9+]*")
    return re.compile(f"(?<![a-z])(?:{body})(?![a-z])")


@lru_cache(maxsize=16384)
def find(text: str, phrase: str, *, alone: bool = False) -> str | None:
    """Return the first words of `text` that spell `phrase`, as `text` writes them, or None.

    Separators matter only between two numbers: "follow-up" finds "FollowUp", and "AD1" finds
    "ad_1" but not "AD10". A phrase that ends in `*` needs only the start of its last word. With
    `alone`, no letter or digit may touch the match, so that "AD1" does not find "AD1b".
    """
    wanted = _spelling(phrase)
    if not wanted or wanted not in _spelling(text):
        return None
    text = unicodedata.normalize("NFKC", text)
    words = list(_WORD.finditer(text))
    for index, first in enumerate(words):
        for last in words[index : index + len(wanted)]:
            start, end = first.start(), last.end()
            spelled = _spelling(text[start:end])
            if spelled == wanted or (phrase.endswith("*") and spelled.startswith(wanted)):
                is_touched = text[:start][-1:].isalnum() or text[end:][:1].isalnum()
                if not (alone and is_touched):
                    return text[start:end]
            if not wanted.startswith(spelled):
                break
    return None


def contains(text: str, phrase: str) -> bool:
    """Return whether `find` finds `phrase` in `text`."""
    return find(text, phrase) is not None


def longest_in(text: str, phrases: Iterable[str]) -> str | None:
    """Return the longest of `phrases` that `text` contains: "EARL2" holds EARL 2, and also EARL."""
    found = (phrase for phrase in phrases if contains(text, phrase))
    return max(found, key=lambda phrase: len(_spelling(phrase)), default=None)


@lru_cache(maxsize=4096)
def _spelling(text: str) -> str:
    """Return the folded words of `text` run together, with a space only between two numbers."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(_WORD.findall(fold(text))))
