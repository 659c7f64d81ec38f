"""Finds a site's words and phrases in the free text of headers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


def contains(text: str, phrase: str) -> bool:
    """Whole words, whatever their case, accents and separators. `*` ends a word's first part."""
    wanted = _words(phrase)
    return (wanted.rstrip() if phrase.endswith("*") else wanted) in _words(text)


def longest_in(text: str, phrases: Iterable[str]) -> str | None:
    """The most specific phrase: "EARL 2" is EARL2, though it also holds the word EARL."""
    found = (phrase for phrase in phrases if contains(text, phrase))
    return max(found, key=lambda phrase: len(_words(phrase)), default=None)


@lru_cache(maxsize=4096)
def _words(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    plain = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    # Chinese and Japanese have no spaces, so each sign is a word. `T1+C` is not `T1-C`.
    words = re.findall(r"\d+|\+|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+", plain)
    return f" {' '.join(words)} "
