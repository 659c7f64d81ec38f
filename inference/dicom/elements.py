"""Finds a data set's elements without converting them (PS3.5, section 7).

pydicom builds an object for every element, which takes longer than all else that is done to a
slice. This notes where each value lies, and converts only those that are asked for.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import cache, lru_cache, wraps
from typing import NamedTuple, TypeVar

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, TEXT_VR_DELIMS

from inference.errors import Decline

Buffer = bytes | memoryview
Name = str | int
"""A keyword, or the tag of a private element."""

UNDEFINED_LENGTH = 0xFFFFFFFF
PIXEL_DATA = 0x7FE00010
_FIRST_PIXEL_TAG = 0x7FE00008  # Float Pixel Data
_ITEM, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE0DD
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_BINARY = {b"US": "H", b"SS": "h", b"UL": "L", b"SL": "l", b"FL": "f", b"FD": "d"}
_MOST_ELEMENTS = 20_000
_MOST_ITEMS = 100_000
_MOST_DEPTH = 32
_MOST_VALUE_BYTES = 10_240  # As long as a Long Text
_DATE = re.compile(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)")
_TIME = re.compile(r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-6]\d(?:\.\d*)?))?)?(?:[+-]\d{4})?")

T = TypeVar("T")
Span = tuple[int, int, bytes]  # A value's start, end and explicit VR
_Value = tuple[int, bytes, bytes]  # A tag, its explicit VR and its bytes


class Truncated(Decline):
    def __init__(self) -> None:
        super().__init__("The DICOM object is cut short or damaged. Send it again.")


class Syntax(NamedTuple):
    order: str
    element: struct.Struct
    item: struct.Struct
    length: struct.Struct


def _syntax(order: str, vr_and_length: str) -> Syntax:
    layouts = (f"HH{vr_and_length}", "HHL", "L")
    return Syntax(order, *(struct.Struct(order + layout) for layout in layouts))


IMPLICIT, EXPLICIT, BIG_ENDIAN = _syntax("<", "0sL"), _syntax("<", "2sH"), _syntax(">", "2sH")


def scan(
    data: Buffer, at: int, end: int, syntax: Syntax, stop: int = _ITEM, depth: int = 0
) -> tuple[dict[int, Span], int]:
    """The elements from `at` on, and where they end: at `end`, or before a tag from `stop` up."""
    spans: dict[int, Span] = {}
    unpack, last = syntax.element.unpack_from, end - 8
    for _ in range(_MOST_ELEMENTS):
        if at > last:
            return spans, at
        group, element, vr, length = unpack(data, at)
        tag = group << 16 | element
        if tag >= stop or not tag:  # Some writers pad a file with zeros.
            return spans, at
        start = at + 8
        if vr in _LONG_VRS:
            if at + 4 > last:
                raise Truncated
            (length,) = syntax.length.unpack_from(data, start)
            start += 4
        if length == UNDEFINED_LENGTH:
            at = _sequence_end(data, start, end, _inner(syntax, vr), depth + 1)
        else:
            at = start + length
            if at > end:
                raise Truncated
        spans[tag] = start, at, vr
    raise Decline(f"The DICOM object is damaged: it has over {_MOST_ELEMENTS} attributes.")


def scan_to_pixels(data: Buffer, at: int, syntax: Syntax) -> tuple[Elements, int]:
    """An instance's data set, and the place of whatever follows its header."""
    spans, at = scan(data, at, len(data), syntax, _FIRST_PIXEL_TAG)
    if len(data) - 8 < at < len(data) and any(data[at:]):
        raise Truncated
    elements = Elements(data, spans, syntax)
    elements.charset = elements.raw("SpecificCharacterSet")
    return elements, at


def _inner(syntax: Syntax, vr: bytes) -> Syntax:
    return IMPLICIT if vr == b"UN" else syntax  # PS3.5, section 6.2.2


def _item_start(data: Buffer, at: int, end: int, syntax: Syntax) -> int | None:
    """The length of the item at `at`, or None where the sequence ends."""
    if at + 8 > end:
        raise Truncated
    group, element, length = syntax.item.unpack_from(data, at)
    tag = group << 16 | element
    if tag == _SEQUENCE_END:
        return None
    if tag != _ITEM or (length != UNDEFINED_LENGTH and at + 8 + length > end):
        raise Truncated
    return length


def _sequence_end(data: Buffer, at: int, end: int, syntax: Syntax, depth: int) -> int:
    if depth > _MOST_DEPTH:
        raise Decline(f"The DICOM object is damaged: sequences nest over {_MOST_DEPTH} deep.")
    while (length := _item_start(data, at, end, syntax)) is not None:
        if length == UNDEFINED_LENGTH:
            at = scan(data, at + 8, end, syntax, depth=depth)[1] + 8
        else:
            at += 8 + length
    return at + 8


class Elements:
    """A data set or an item. What is absent or unreadable reads as "", () or None."""

    __slots__ = ("charset", "data", "spans", "syntax")

    def __init__(self, data: Buffer, spans: dict[int, Span], syntax: Syntax, charset: bytes = b""):
        self.data, self.spans, self.syntax, self.charset = data, spans, syntax, charset

    def __contains__(self, name: Name) -> bool:
        return _tag(name, name) in self.spans

    def raw(self, name: Name, most: int = _MOST_VALUE_BYTES) -> bytes:
        span = self.spans.get(_tag(name, name))
        if span is None:
            return b""
        start, end, _ = span
        return bytes(self.data[start : end if end - start <= most else start + most])

    def text(self, name: Name) -> str:
        raw = self.raw(name)
        if raw.isascii() and 0x1B not in raw:  # An escape switches the character set.
            return raw.decode().strip(" \0")
        return _decoded(raw, self.charset)

    def texts(self, name: Name) -> tuple[str, ...]:
        """The values of a code string."""
        text = self.text(name).upper()
        return tuple(map(str.strip, text.split("\\"))) if text else ()

    def numbers(self, name: Name, private_vr: bytes = b"DS") -> tuple[float, ...]:
        tag = _tag(name, name)
        span = self.spans.get(tag)
        if span is None:
            return ()
        vr = span[2]
        order = _inner(self.syntax, vr).order
        if vr in (b"", b"UN"):
            vr = private_vr if tag & 0x10000 else _dictionary_vr(tag)
        return _numbers(self.raw(tag), vr, order)

    def number(self, name: Name, private_vr: bytes = b"DS") -> float | None:
        values = self.numbers(name, private_vr)
        return values[0] if values else None

    def integer(self, name: Name) -> int | None:
        values = self.numbers(name)
        return int(values[0]) if values and abs(values[0]) < 2**31 else None

    def items(self, name: Name) -> Iterator[Elements]:
        at, end, vr = self.spans.get(_tag(name, name), (0, 0, b""))
        syntax = _inner(self.syntax, vr)
        for _ in range(_MOST_ITEMS):
            if at >= end or (length := _item_start(self.data, at, end, syntax)) is None:
                return
            undefined = length == UNDEFINED_LENGTH
            item_end = end if undefined else at + 8 + length
            spans, at = scan(self.data, at + 8, item_end, syntax)
            at = at + 8 if undefined else item_end
            yield Elements(self.data, spans, syntax, self.charset)
        raise Decline(f"The DICOM object is damaged: a sequence has {_MOST_ITEMS} items or more.")

    def item(self, *path: Name) -> Elements:
        """The first item of each sequence in turn; an empty one if there is none."""
        found = self
        for name in path:
            found = next(found.items(name), _NOTHING)
        return found

    def overlaid(self, others: Iterable[Elements]) -> Elements:
        """These elements, with those of the same instance's `others` on top."""
        spans = dict(self.spans)
        for other in others:
            if other.syntax is self.syntax:
                spans.update(other.spans)
            else:
                spans.update((tag, (*span[:2], b"UN")) for tag, span in other.spans.items())
        return Elements(self.data, spans, self.syntax, self.charset)


_NOTHING = Elements(b"", {}, EXPLICIT)
_tag: Callable[[Name, Name], int] = keyword_dict.get  # type: ignore[assignment]


def depends_on(*names: Name) -> Callable[[Callable[[Elements], T]], Callable[[Elements], T]]:
    """Remembers a function's answers by these elements, which are all that it gets to see.

    The slices of a series repeat most of their values.
    """
    tags = [keyword_dict[name] if isinstance(name, str) else name for name in names]

    def decorate(function: Callable[[Elements], T]) -> Callable[[Elements], T]:
        @lru_cache(maxsize=64)
        def answer(values: tuple[_Value, ...], syntax: Syntax, charset: bytes) -> T:
            spans, at = {}, 0
            for tag, vr, value in values:
                spans[tag] = at, (at := at + len(value)), vr
            return function(Elements(b"".join(v[2] for v in values), spans, syntax, charset))

        @wraps(function)
        def remembered(elements: Elements) -> T:
            data, spans = elements.data, elements.spans
            values = []
            for tag in tags:
                if tag in spans:
                    start, end, vr = spans[tag]
                    if end - start > _MOST_VALUE_BYTES:
                        seen = {tag: spans[tag] for tag in tags if tag in spans}
                        return function(Elements(data, seen, elements.syntax, elements.charset))
                    values.append((tag, vr, bytes(data[start:end])))
            return answer(tuple(values), elements.syntax, elements.charset)

        return remembered

    return decorate


@lru_cache(maxsize=256)
def parse_date(text: str) -> datetime | None:
    """The midnight that starts a DA or DT value's day."""
    match = _DATE.match(text)
    try:
        day = datetime(int(match[1]), int(match[2]), int(match[3])) if match else None
    except ValueError:
        return None
    return day if day and 1 < day.year < 9999 else None


@lru_cache(maxsize=256)
def parse_time(text: str) -> float | None:
    """Seconds since midnight."""
    match = _TIME.fullmatch(text)
    if not match:
        return None
    return int(match[1]) * 3600 + int(match[2] or 0) * 60 + float(match[3] or 0)


def parse_moment(date: str, time: str) -> datetime | None:
    day, seconds = parse_date(date), parse_time(time)
    return day + timedelta(seconds=seconds or 0) if day else None


@cache
def _dictionary_vr(tag: int) -> bytes:
    return dictionary_VR(tag)[:2].encode()


@lru_cache(maxsize=256)
def _decoded(raw: bytes, charset: bytes) -> str:
    terms = [term.strip(" \0") for term in charset.decode("latin-1").split("\\")]
    try:
        text = decode_bytes(raw, convert_encodings(terms), TEXT_VR_DELIMS | {ord("^")})
    except (LookupError, ValueError):  # The header names no text encoding.
        text = raw.decode("latin-1")
    return text.strip(" \0")


@lru_cache(maxsize=512)
def _numbers(raw: bytes, vr: bytes, order: str) -> tuple[float, ...]:
    try:
        if code := _BINARY.get(vr):
            values = tuple(value for (value,) in struct.iter_unpack(order + code, raw))
        else:
            # Some writers follow their locale, and use a decimal comma.
            values = tuple(map(float, raw.rstrip(b"\0").replace(b",", b".").split(b"\\")))
    except (ValueError, struct.error):
        return ()
    return values if all(map(math.isfinite, values)) else ()
