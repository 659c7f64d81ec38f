"""Writes sequences in Explicit VR Little Endian (PS3.5 7.1.2 and 7.5), without pydicom's objects.

An SR with radiomic features has tens of thousands of elements, and pydicom takes many times as long
to make and write them. A test compares these bytes with pydicom's and highdicom's.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from struct import pack
from typing import Any

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from inference.findings import Code
from reporting.strings import bounded, one_line

_BINARY_FORMATS = {"AT": "H", "US": "H", "UL": "I", "FL": "f", "FD": "d"}
_SHORT_STRING = 16
_MOST_SHORT_LENGTH = 0xFFFE  # A longer value, such as an intricate contour, needs the VR UN.


def item(**values: Any) -> bytes:
    """Return one item of a sequence, with an element for each keyword whose value is not None.

    The value of a nested sequence is its encoded items.
    """
    fields = sorted((_field(key), value) for key, value in values.items() if value is not None)
    body = b"".join(_element(start, vr, value) for (_, start, vr), value in fields)
    return pack("<HHI", 0xFFFE, 0xE000, len(body)) + body


@lru_cache(maxsize=16384)
def code(concept: Code) -> bytes:
    """Return a coded concept as the item of a code sequence (PS3.3 8.8)."""
    value = one_line(concept.value).replace("\\", "/")
    is_long = len(value.encode()) > _SHORT_STRING
    return item(
        CodeValue=None if is_long else value,
        LongCodeValue=value if is_long else None,
        CodingSchemeDesignator=concept.scheme,
        CodeMeaning=bounded(concept.meaning) or bounded(value),
    )


def set_sequence(dataset: Dataset, keyword: str, items: Iterable[bytes]) -> None:
    """Put encoded items into a data set, as a sequence that pydicom writes out unchanged."""
    data, tag = b"".join(items), Tag(keyword)
    dataset[tag] = RawDataElement(tag, "SQ", len(data), data, 0, False, True)


def decimal(value: float) -> str:
    """Return a number as a Decimal String, which has at most 16 characters."""
    return f"{value:z.9g}"


@cache
def _field(keyword: str) -> tuple[int, bytes, str]:
    """Return a keyword's tag, the bytes with which its element starts, and its VR."""
    tag, vr = Tag(keyword), str(dictionary_VR(keyword))
    return int(tag), pack("<HH2s", tag.group, tag.element, vr.encode()), vr


def _element(start: bytes, vr: str, value: Any) -> bytes:
    """Return an element: its `start`, its length and its value, padded to an even length."""
    if vr == "SQ":
        data = value if isinstance(value, bytes) else b"".join(value)
    elif vr in _BINARY_FORMATS:
        numbers = value if isinstance(value, Sequence) else (value,)
        data = pack(f"<{len(numbers)}{_BINARY_FORMATS[vr]}", *numbers)
    else:
        data = str(value).encode()
        data += (b"\0" if vr == "UI" else b" ") * (len(data) % 2)
    if len(data) > _MOST_SHORT_LENGTH and vr not in EXPLICIT_VR_LENGTH_32:  # PS3.5 6.2.2
        start, vr = start[:4] + b"UN", "UN"
    return start + pack("<xxI" if vr in EXPLICIT_VR_LENGTH_32 else "<H", len(data)) + data
