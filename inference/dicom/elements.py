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
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR, TEXT_VR_DELIMS

from inference.errors import Decline


class PrivateTag(NamedTuple):
    """Names a vendor's element by its creator, since its block can move (PS3.5, 7.8.1)."""

    group: int
    creator: str  # In capitals
    offset: int  # Within the block
    # Anonymisers remove creators. Then the first block is taken, if Manufacturer starts with this.
    maker: str


Buffer = bytes | memoryview
Name = str | int | PrivateTag
"""An element is named by its keyword, its tag, or its creator."""

UNDEFINED_LENGTH = 0xFFFFFFFF
PIXEL_DATA = 0x7FE00010
_FIRST_PIXEL_TAG = 0x7FE00008  # Float Pixel Data
_ITEM, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE0DD
_DATA_SET_TAGS = range(1, _ITEM)  # Tag 0 is padding: some writers fill a file with zeros.
_VRS = frozenset(vr.encode() for vr in STANDARD_VR)
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_STRUCT_CODES = {b"US": "H", b"SS": "h", b"UL": "L", b"SL": "l", b"FL": "f", b"FD": "d"}
# These limits lie far above what scanners write. They bound the work on a damaged file.
_MOST_ELEMENTS = 20_000
_MOST_ITEMS = 100_000
_MOST_DEPTH = 32
_MOST_VALUE_BYTES = 10_240  # The length of the longest Long Text (PS3.5, table 6.2-1)
_DATE = re.compile(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)")
_TIME = re.compile(r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-6]\d(?:\.\d*)?))?)?(?:[+-]\d{4})?")

T = TypeVar("T")
Span = tuple[int, int, bytes]  # A value's start, end and explicit VR
_Value = tuple[int, bytes, bytes]  # A tag, its explicit VR and its bytes


class Truncated(Decline):
    """The object's bytes end, or stop making sense, in the middle of an element."""

    def __init__(self) -> None:
        super().__init__(
            "The DICOM object is cut short or damaged. Send it again.", "damaged_object"
        )


class Syntax(NamedTuple):
    """Holds the byte order of one encoding, and the layouts of its element and item headers."""

    order: str
    element: struct.Struct
    item: struct.Struct
    length: struct.Struct


def _make_syntax(order: str, vr_and_length: str) -> Syntax:
    """Return the syntax with this byte order, whose elements have this `struct` layout."""
    layouts = (f"HH{vr_and_length}", "HHL", "L")
    return Syntax(order, *(struct.Struct(order + layout) for layout in layouts))


IMPLICIT, EXPLICIT, BIG_ENDIAN = (
    _make_syntax("<", "0sL"),
    _make_syntax("<", "2sH"),
    _make_syntax(">", "2sH"),
)


def scan(
    data: Buffer, at: int, end: int, syntax: Syntax, tags: range = _DATA_SET_TAGS, depth: int = 0
) -> tuple[dict[int, Span], int]:
    """Return where the value of each element from `at` on lies, and where the elements end.

    They end at `end`, or before the first tag that is not in `tags`.
    """
    spans: dict[int, Span] = {}
    unpack, last = syntax.element.unpack_from, end - 8
    lowest, stop = tags.start, tags.stop
    for _ in range(_MOST_ELEMENTS):
        if at > last:
            return spans, at
        group, element, vr, length = unpack(data, at)
        tag = group << 16 | element
        if not lowest <= tag < stop:
            return spans, at
        start = at + 8
        if vr in _LONG_VRS:
            if at + 4 > last:
                raise Truncated
            (length,) = syntax.length.unpack_from(data, start)
            start += 4
        if length == UNDEFINED_LENGTH:
            at = _sequence_end(data, start, end, syntax, vr, depth + 1)
        else:
            at = start + length
            if at > end:
                raise Truncated
        spans[tag] = start, at, vr
    raise Decline(
        f"The DICOM object is damaged: it has over {_MOST_ELEMENTS} attributes.", "damaged_object"
    )


def scan_to_pixels(data: Buffer, at: int, syntax: Syntax) -> tuple[Elements, int]:
    """Return an instance's elements up to its pixel data, and the offset at which they end."""
    spans, at = scan(data, at, len(data), syntax, range(1, _FIRST_PIXEL_TAG))
    if len(data) - 8 < at < len(data) and any(data[at:]):
        raise Truncated
    elements = Elements(data, spans, syntax)
    elements.charset = elements.raw("SpecificCharacterSet")
    return elements, at


def _value_syntax(syntax: Syntax, vr: bytes) -> Syntax:
    """Return how a value is encoded: one of unknown VR is always implicit little endian."""
    return IMPLICIT if vr == b"UN" else syntax  # PS3.5, section 6.2.2


def _item_syntax(data: Buffer, at: int, outer: Syntax, vr: bytes) -> Syntax:
    """Return the encoding of the item whose elements start at `at`, in a sequence with this VR.

    Some writers copy a private sequence into an explicit file without converting its items, and
    others relabel explicit items as UN. So the item's first element decides, as in pydicom.
    """
    if outer is EXPLICIT or vr == b"UN":
        return EXPLICIT if bytes(data[at + 4 : at + 6]) in _VRS else IMPLICIT
    return outer


def _item_length(data: Buffer, at: int, end: int, syntax: Syntax) -> int | None:
    """Return the length of the item at `at`, or None if the sequence ends there."""
    if at + 8 > end:
        raise Truncated
    group, element, length = syntax.item.unpack_from(data, at)
    tag = group << 16 | element
    if tag == _SEQUENCE_END:
        return None
    if tag != _ITEM or (length != UNDEFINED_LENGTH and at + 8 + length > end):
        raise Truncated
    return length


def _sequence_end(data: Buffer, at: int, end: int, outer: Syntax, vr: bytes, depth: int) -> int:
    """Return the offset just after a sequence of undefined length whose items start at `at`."""
    if depth > _MOST_DEPTH:
        raise Decline(
            f"The DICOM object is damaged: sequences nest over {_MOST_DEPTH} deep.",
            "damaged_object",
        )
    while (length := _item_length(data, at, end, _value_syntax(outer, vr))) is not None:
        if length == UNDEFINED_LENGTH:
            syntax = _item_syntax(data, at + 8, outer, vr)
            at = scan(data, at + 8, end, syntax, depth=depth)[1] + 8
        else:
            at += 8 + length
    return at + 8


class Elements:
    """Gives the values of a data set or an item. An absent or unreadable one is "", () or None."""

    __slots__ = ("charset", "data", "spans", "syntax")

    def __init__(self, data: Buffer, spans: dict[int, Span], syntax: Syntax, charset: bytes = b""):
        self.data, self.spans, self.syntax, self.charset = data, spans, syntax, charset

    def __contains__(self, name: Name) -> bool:
        return self._tag(name) in self.spans

    def _tag(self, name: Name) -> int:
        """Return the tag that an element has here, or 0 for a private one that has no block."""
        if not isinstance(name, PrivateTag):
            return _keyword_tag(name, name)
        for creator in sorted(self.spans.keys() & _creator_tags(name.group)):
            if self.raw(creator).strip(b" \0").upper() == name.creator.encode():
                return name.group << 16 | (creator & 0xFF) << 8 | name.offset
        is_unclaimed = not self.text(name.group << 16 | 0x10)
        if is_unclaimed and self.text("Manufacturer").upper().startswith(name.maker):
            return name.group << 16 | 0x1000 | name.offset
        return 0

    def raw(self, name: Name, most: int = _MOST_VALUE_BYTES) -> bytes:
        """Return an element's bytes, cut off after `most` of them."""
        span = self.spans.get(self._tag(name))
        if span is None:
            return b""
        start, end, _ = span
        return bytes(self.data[start : end if end - start <= most else start + most])

    def text(self, name: Name) -> str:
        """Return an element's text, decoded and without its padding."""
        raw = self.raw(name)
        if raw.isascii() and 0x1B not in raw:  # An escape switches the character set.
            return raw.decode().strip(" \0")
        return _decode_text(raw, self.charset)

    def texts(self, name: Name) -> tuple[str, ...]:
        """Return the values of a code string, in capitals."""
        text = self.text(name).upper()
        return tuple(map(str.strip, text.split("\\"))) if text else ()

    def numbers(
        self, name: Name, private_vr: bytes = b"DS", most: int = _MOST_VALUE_BYTES
    ) -> tuple[float, ...]:
        """Return an element's numbers, or () if any of them is not a finite number.

        `private_vr` says how to read a private element whose VR the file does not state.
        """
        tag = self._tag(name)
        span = self.spans.get(tag)
        if span is None:
            return ()
        vr = span[2]
        order = _value_syntax(self.syntax, vr).order
        if vr in (b"", b"UN"):
            vr = private_vr if tag & 0x10000 else _dictionary_vr(tag)
        return _parse_numbers(self.raw(tag, most), vr, order)

    def number(self, name: Name, private_vr: bytes = b"DS") -> float | None:
        """Return the first of an element's numbers."""
        values = self.numbers(name, private_vr)
        return values[0] if values else None

    def integer(self, name: Name) -> int | None:
        """Return the first of an element's numbers as an integer, if it fits in 32 bits."""
        values = self.numbers(name)
        return int(values[0]) if values and abs(values[0]) < 2**31 else None

    def items(self, name: Name) -> Iterator[Elements]:
        """Yield the items of a sequence. Raises `Decline` if the sequence is damaged."""
        at, end, vr = self.spans.get(self._tag(name), (0, 0, b""))
        framing = _value_syntax(self.syntax, vr)
        for _ in range(_MOST_ITEMS):
            if at >= end or (length := _item_length(self.data, at, end, framing)) is None:
                return
            undefined = length == UNDEFINED_LENGTH
            item_end = end if undefined else at + 8 + length
            syntax = _item_syntax(self.data, at + 8, self.syntax, vr)
            spans, at = scan(self.data, at + 8, item_end, syntax)
            at = at + 8 if undefined else item_end
            yield Elements(self.data, spans, syntax, self.charset)
        raise Decline(
            f"The DICOM object is damaged: a sequence has {_MOST_ITEMS} items or more.",
            "damaged_object",
        )

    def item(self, *path: Name) -> Elements:
        """Follow nested sequences by their first items. A missing item is an empty one."""
        found = self
        for name in path:
            found = next(found.items(name), _EMPTY_ITEM)
        return found

    def overlaid(self, others: Iterable[Elements]) -> Elements:
        """Return these elements with those of `others`, items of the same instance, on top."""
        spans = dict(self.spans)
        for other in others:
            if other.syntax is self.syntax:
                spans.update(other.spans)
            else:
                spans.update((tag, (*span[:2], b"UN")) for tag, span in other.spans.items())
        return Elements(self.data, spans, self.syntax, self.charset)


_EMPTY_ITEM = Elements(b"", {}, EXPLICIT)
_keyword_tag: Callable[[Name, Name], int] = keyword_dict.get  # type: ignore[assignment]


@cache
def _creator_tags(group: int) -> frozenset[int]:
    """Return the tags at which a private group can name the creators of its blocks."""
    return frozenset(range(group << 16 | 0x10, group << 16 | 0x100))


def depends_on(*names: Name) -> Callable[[Callable[[Elements], T]], Callable[[Elements], T]]:
    """Cache a function of `Elements` by the named elements, which are all that it gets to see.

    The slices of a series repeat most of their values, so most calls are answered from the cache.
    """
    private = [name for name in names if isinstance(name, PrivateTag)]
    public = [_keyword_tag(name, name) for name in names if not isinstance(name, PrivateTag)]
    creator_tags = frozenset().union(*(_creator_tags(name.group) for name in private))
    if private:
        public.append(keyword_dict["Manufacturer"])

    @lru_cache(maxsize=64)
    def tags_given(creators: frozenset[int]) -> list[int]:
        """Return the tags that may matter, in a data set with creators at these tags."""
        blocks = [(tag >> 16, tag & 0xFF) for tag in creators]
        blocks += [(name.group, 0x10) for name in private]
        own = {g << 16 | b << 8 | n.offset for g, b in blocks for n in private if n.group == g}
        return [*public, *creators, *own]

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
            tags = tags_given(creator_tags.intersection(spans)) if private else public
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
    """Return the midnight that starts the day of a DA or DT value, or None if it is invalid."""
    match = _DATE.match(text)
    try:
        day = datetime(int(match[1]), int(match[2]), int(match[3])) if match else None
    except ValueError:
        return None
    return day if day and 1 < day.year < 9999 else None


@lru_cache(maxsize=256)
def parse_time(text: str) -> float | None:
    """Return a TM value in seconds since midnight, or None. An offset from UTC is not applied."""
    match = _TIME.fullmatch(text)
    if not match:
        return None
    return int(match[1]) * 3600 + int(match[2] or 0) * 60 + float(match[3] or 0)


def parse_moment(date: str, time: str) -> datetime | None:
    """Combine a DA and a TM value. A missing time is midnight; a missing date gives None."""
    day, seconds = parse_date(date), parse_time(time)
    return day + timedelta(seconds=seconds or 0) if day else None


@cache
def _dictionary_vr(tag: int) -> bytes:
    return dictionary_VR(tag)[:2].encode()


@lru_cache(maxsize=256)
def _decode_text(raw: bytes, charset: bytes) -> str:
    """Decode a value by the data set's SpecificCharacterSet, given as `charset`."""
    terms = [term.strip(" \0") for term in charset.decode("latin-1").split("\\")]
    try:
        text = decode_bytes(raw, convert_encodings(terms), TEXT_VR_DELIMS | {ord("^")})
    except (LookupError, ValueError):  # The header names no text encoding.
        text = raw.decode("latin-1")
    # pydicom accepts any of Python's codecs. Some give lone surrogates, which nothing can store.
    return text.encode(errors="backslashreplace").decode().strip(" \0")


@lru_cache(maxsize=512)
def _parse_numbers(raw: bytes, vr: bytes, order: str) -> tuple[float, ...]:
    """Parse a binary or textual value as numbers. Return () unless all are finite."""
    try:
        if code := _STRUCT_CODES.get(vr):
            values = tuple(value for (value,) in struct.iter_unpack(order + code, raw))
        else:
            # Some writers follow their locale, and use a decimal comma.
            values = tuple(map(float, raw.rstrip(b"\0").replace(b",", b".").split(b"\\")))
    except (ValueError, struct.error):
        return ()
    return values if all(map(math.isfinite, values)) else ()
