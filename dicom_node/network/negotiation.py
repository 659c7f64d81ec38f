"""Rewrites a peer's association request or acceptance into the strict form that pynetdicom reads.

pynetdicom gives up on a whole PDU for one item that it doesn't know or one value that is padded or
too long. PS3.8 9.3.1 says to skip unknown items, and DCMTK tolerates all the rest.
"""

import re
import struct
from collections.abc import Iterator

_ASSOCIATE_RQ, _ASSOCIATE_AC = 1, 2
_HEAD = struct.Struct(">BxIH2x16s16s32x")  # Type, length, version, called and calling title
_ITEM = struct.Struct(">BxH")
_APPLICATION_CONTEXT, _PROPOSED_CONTEXT, _ANSWERED_CONTEXT = 0x10, 0x20, 0x21
_ABSTRACT_SYNTAX, _TRANSFER_SYNTAX, _USER_INFORMATION, _MAXIMUM_LENGTH = 0x30, 0x40, 0x50, 0x51
_USUAL_MAXIMUM_LENGTH = struct.pack(">I", 16384)  # For a peer that names none; DCMTK's default
# This stands in for a missing or unreadable UID. It names neither a SOP class nor a transfer
# syntax, so only the context that holds it is rejected.
_DICOM_APPLICATION_CONTEXT = b"1.2.840.10008.3.1.1.1"


class MalformedPdu(Exception):
    """A PDU cannot be understood. The message says why, and quotes nothing from it."""


def normalized(pdu: bytes) -> bytes:
    """Return an A-ASSOCIATE-RQ or -AC with only what the node uses, and any other PDU unchanged.

    Of the user information only the maximum length is kept: the node supports no extended
    negotiation, and an acceptor declines that by leaving it unanswered (PS3.7 D.3.3).
    """
    if pdu[0] not in (_ASSOCIATE_RQ, _ASSOCIATE_AC):
        return pdu
    kind, _, version, called, calling = _HEAD.unpack_from(pdu)
    contexts: dict[int, bytes] = {}
    maximum_length = _USUAL_MAXIMUM_LENGTH
    for item_type, value in _items(pdu[_HEAD.size :]):
        if item_type in (_PROPOSED_CONTEXT, _ANSWERED_CONTEXT):
            if value[0] % 2 == 0 or value[0] in contexts:  # PS3.8 9.3.2.2
                raise MalformedPdu("a presentation context ID that is even or used twice")
            contexts[value[0]] = _context(item_type, value)
        elif item_type == _USER_INFORMATION:
            maximum_length = dict(_items(value)).get(_MAXIMUM_LENGTH, maximum_length)
    body = b"".join(
        [
            _item(_APPLICATION_CONTEXT, _DICOM_APPLICATION_CONTEXT),
            *contexts.values(),
            _item(_USER_INFORMATION, _item(_MAXIMUM_LENGTH, maximum_length)),
        ]
    )
    length = _HEAD.size - 6 + len(body)  # The type and the length itself are not counted.
    # Only the version's lowest bit is to be tested (PS3.8 9.3.2).
    return _HEAD.pack(kind, length, version & 1, _title(called), _title(calling)) + body


def _items(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the value of each item or sub-item in `data`."""
    at = 0
    while at + _ITEM.size <= len(data):
        item_type, size = _ITEM.unpack_from(data, at)
        at += _ITEM.size + size
        if at > len(data):
            raise MalformedPdu("an item that runs past the end of its PDU")
        yield item_type, data[at - size : at]


def _item(item_type: int, value: bytes) -> bytes:
    return _ITEM.pack(item_type, len(value)) + value


def _context(item_type: int, value: bytes) -> bytes:
    """Rewrite a presentation context item so that it has all its UIDs, and nothing else."""
    id_and_result, sub_items = value[:4], list(_items(value[4:]))
    needed = [_ABSTRACT_SYNTAX] * (item_type == _PROPOSED_CONTEXT) + [_TRANSFER_SYNTAX]
    names = [
        _item(wanted, _uid(name))
        for wanted in needed
        for name in [name for found, name in sub_items if found == wanted] or [b""]
    ]
    return _item(item_type, id_and_result + b"".join(names))


def _uid(value: bytes) -> bytes:
    """Return a UID without its padding, or the stand-in if it is no UID."""
    value = value.strip(b"\0 ")
    return value if re.fullmatch(rb"[!-~]{1,64}", value) else _DICOM_APPLICATION_CONTEXT


def _title(value: bytes) -> bytes:
    """Return an AE title as far as its first NUL, with "?" for each character that none may have.

    A blank title gets a name, so that it can be allowed by "*" or rejected with a logged cause.
    """
    text = value.lstrip(b"\0").partition(b"\0")[0].strip()
    return (re.sub(rb"[^ -\[\]-~]", b"?", text) or b"(blank)").ljust(16)
