"""Builds and reads PDUs byte by byte (PS3.8 9.3), to play peers that no library would."""

import struct

from pydicom import Dataset
from pynetdicom.dsutils import encode

ASSOCIATE_RQ, ASSOCIATE_AC, ASSOCIATE_RJ, P_DATA_TF, RELEASE_RQ, RELEASE_RP, ABORT = range(1, 8)


def pdu(kind, body):
    return struct.pack(">BxI", kind, len(body)) + body


def item(kind, value):
    value = value.encode() if isinstance(value, str) else value
    return struct.pack(">BxH", kind, len(value)) + value


MAXIMUM_LENGTH, CLASS_UID = item(0x51, struct.pack(">I", 16384)), item(0x52, "2.25.1")


def proposal(context_id, sop_class, *syntaxes):
    """Return the item that proposes one presentation context."""
    names = item(0x30, sop_class) + b"".join(item(0x40, syntax) for syntax in syntaxes)
    return item(0x20, bytes([context_id, 0, 0, 0]) + names)


def association_pdu(kind, contexts, user=MAXIMUM_LENGTH + CLASS_UID, version=1):
    """Return an A-ASSOCIATE-RQ or -AC with these context items and user information."""
    fixed = struct.pack(">H2x16s16s32x", version, b"DICOMNODE".ljust(16), b"SCANNER".ljust(16))
    application = item(0x10, "1.2.840.10008.3.1.1.1")
    return pdu(kind, fixed + application + b"".join(contexts) + item(0x50, user))


def command(**values):
    """Return a command set with these values, as pydicom encodes it."""
    dataset = Dataset()
    dataset.update(values)
    dataset.CommandGroupLength = len(encode(dataset, True, True))
    return encode(dataset, True, True)


def pdv(context_id, data, is_command, is_last=True):
    return struct.pack(">IBB", len(data) + 2, context_id, is_command | is_last << 1) + data


def read_pdu(stream):
    """Return the next PDU's type and body, or (None, b"") if the connection has ended."""
    if not (head := stream.read(6)):
        return None, b""
    kind, length = struct.unpack(">BxI", head)
    return kind, stream.read(length)
