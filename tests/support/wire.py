"""Builds and reads PDUs byte by byte (PS3.8 9.3), to play peers that no library would."""

import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

from pydicom import Dataset
from pynetdicom.dsutils import encode
from pynetdicom.pdu import A_ASSOCIATE_RQ

from dicom_node.demo.pacs import HOST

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


def association_pdu(
    kind, contexts, user=MAXIMUM_LENGTH + CLASS_UID, version=1, calling=b"SCANNER", extra=b""
):
    """Return an A-ASSOCIATE-RQ or -AC with these context items, other items and user data."""
    fixed = struct.pack(">H2x16s16s32x", version, b"DICOMNODE".ljust(16), calling.ljust(16))
    application = item(0x10, "1.2.840.10008.3.1.1.1")
    return pdu(kind, fixed + application + b"".join(contexts) + extra + item(0x50, user))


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


@contextmanager
def scripted_peer(script):
    """Listen on loopback, and provide the port. Each connection runs `script(socket, stream)`."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                script(self.connection, self.rfile)

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def acceptance(request, **more):
    """Return the A-ASSOCIATE-AC that takes every context of a request in its first syntax."""
    (parsed := A_ASSOCIATE_RQ()).decode(pdu(ASSOCIATE_RQ, request))
    contexts = [
        item(0x21, bytes([one.context_id, 0, 0, 0]) + item(0x40, one.transfer_syntax[0]))
        for one in parsed.presentation_context
    ]
    return association_pdu(ASSOCIATE_AC, contexts, **more)
