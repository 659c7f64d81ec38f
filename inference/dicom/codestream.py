"""Checks a compressed frame before a decoder sees it.

Given a broken stream, GDCM ends the whole process, and the JPEG-LS decoder runs for minutes.
"""

from __future__ import annotations

import re
import struct

from pydicom import uid

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff+([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAME_HEADERS = b"\xc0\xc1\xc2\xc3\xf7"
_START_OF_SCAN = 0xDA
_COMMENT_MARKERS = bytes([*range(0xE0, 0xF0), 0xFE])
_MARKER_IN_SCAN = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")


def checked_stream(stream: bytes, syntax: str, rows: int, columns: int) -> bytes:
    """Return a compressed frame without its comment and application segments.

    Raises `ValueError` or `struct.error` if it is broken, or is not of this size.
    """
    if syntax == uid.RLELossless:
        return stream
    _require(_END in stream[-8:])
    if syntax in uid.JPEG2000TransferSyntaxes:  # ITU-T T.800, section A.5.1
        size = struct.unpack_from(">4L", stream, stream.index(b"\xff\x4f\xff\x51") + 8)
        _require((size[1] - size[3], size[0] - size[2]) == (rows, columns))
        return stream
    _require(stream.startswith(_START))
    kept, at, marker = [_START], len(_START), 0
    while marker != _START_OF_SCAN:  # ITU-T T.81, section B.2
        segment = _SEGMENT.match(stream, at)
        if segment is None:
            raise ValueError("no marker where one must be")
        marker, at = segment[1][0], segment.start(2) + max(int.from_bytes(segment[2]), 2)
        if marker in _FRAME_HEADERS:
            bits, *shape = struct.unpack_from(">BHHB", stream, segment.end())
            _require(2 <= bits <= 16 and shape == [rows, columns, 1])
        if marker not in _COMMENT_MARKERS:
            kept.append(stream[segment.start() : at])
    if syntax in uid.JPEGTransferSyntaxes:
        end = _MARKER_IN_SCAN.search(stream, at)
        _require(end is not None and end[0] == _END and end.end() > len(stream) - 8)
    return b"".join([*kept, stream[at:]])


def _require(is_sound: bool) -> None:
    if not is_sound:
        raise ValueError("broken codestream")
