"""Our C-STORE path against plain pynetdicom: both get the same seeded byte streams."""

import random
import socket
import threading
from contextlib import contextmanager
from itertools import pairwise

import pytest
from pydicom import Dataset, uid
from pynetdicom import AE, build_context, evt
from pynetdicom.sop_class import Verification

from dicom_node.demo.pacs import HOST
from dicom_node.network.transport import Acceptor
from tests.support import wire

CONTEXTS = {
    1: (uid.PositronEmissionTomographyImageStorage, uid.ImplicitVRLittleEndian),
    3: (uid.CTImageStorage, uid.ExplicitVRLittleEndian),
    5: (uid.MRImageStorage, uid.JPEGLSLossless),
    255: (Verification, uid.ImplicitVRLittleEndian),
}
OUTCOMES = [(0, ""), (0xB000, ""), (0xA700, "The disk is full"), (0xC000, "An odd length")]


def random_message(rng):
    """Return the PDUs of a C-ECHO or a C-STORE, cut into fragments and packed at random."""
    context_id = rng.choice(list(CONTEXTS))
    values = {"AffectedSOPClassUID": CONTEXTS[context_id][0], "MessageID": rng.randrange(2**16)}
    if context_id == 255:
        parts = [wire.command(**values, CommandField=0x30, CommandDataSetType=0x0101)]
    else:
        values |= {
            "CommandField": 1,
            "Priority": rng.randrange(3),
            "CommandDataSetType": rng.choice([0, 1, 0x0102]),
            "AffectedSOPInstanceUID": f"2.25.{rng.getrandbits(rng.randint(1, 128))}",
        }
        if rng.random() < 0.3:
            values["MoveOriginatorApplicationEntityTitle"] = "VIEWER"
            values["MoveOriginatorMessageID"] = 7
        size = rng.choice([2, 100, 20_000, 2**18, 600_000])  # Our reads are of 2**18 bytes.
        parts = [wire.command(**values), rng.randbytes(size)]
    pdus = [b""]
    for place, part in enumerate(parts):
        cuts = sorted(rng.choices(range(0, len(part) + 1, 2), k=rng.randrange(4)))
        spans = list(pairwise([0, *cuts, len(part)]))
        for number, (start, end) in enumerate(spans, 1):
            pdus[-1] += wire.pdv(context_id, part[start:end], place == 0, number == len(spans))
            pdus += [b""] * (rng.random() < 0.5)
    return b"".join(wire.pdu(wire.P_DATA_TF, body) for body in pdus if body)


def converse(port, seed):
    """Hold one seeded association with a server, and return its answers after the acceptance."""
    rng = random.Random(seed)
    proposals = [wire.proposal(number, *names) for number, names in CONTEXTS.items()]
    requests = [wire.association_pdu(wire.ASSOCIATE_RQ, proposals)]
    requests += [random_message(rng) for _ in range(12)]
    requests += [wire.pdu(wire.RELEASE_RQ, bytes(4))]
    answers = []
    with socket.create_connection((HOST, port), 60) as peer, peer.makefile("rb") as stream:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request in requests:
            cut = rng.randrange(min(len(request), 20))  # Often inside a PDU's or a PDV's head
            peer.sendall(request[:cut])
            peer.sendall(request[cut:])
            answers.append(wire.read_pdu(stream))
    assert (answers[0][0], answers[-1][0]) == (wire.ASSOCIATE_AC, wire.RELEASE_RP)
    return answers


def record(stored, *instance):
    stored.append(instance)
    return OUTCOMES[len(stored) % len(OUTCOMES)]


def contexts():
    return [build_context(*names) for names in CONTEXTS.values()]


@contextmanager
def plain_server(stored):
    def on_store(event):
        request, status = event.request, Dataset()
        uids = (request.AffectedSOPClassUID, request.AffectedSOPInstanceUID)
        data = request.DataSet.getvalue()
        status.Status, comment = record(stored, *uids, event.context.transfer_syntax, data)
        if comment:
            status.ErrorComment = comment
        return status

    handlers = [(evt.EVT_C_STORE, on_store)]
    server = AE().start_server((HOST, 0), False, evt_handlers=handlers, contexts=contexts())
    yield server.server_address[1]
    server.shutdown()


@contextmanager
def our_server(stored):
    def on_store(request):
        uids = (request.sop_class_uid, request.sop_uid)
        return record(stored, *uids, request.transfer_syntax, b"".join(request.fragments))

    def serve():
        Acceptor(server, *server.socket.accept()).run(on_store)

    with AE().make_server((HOST, 0), contexts=contexts()) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.server_address[1]


@pytest.mark.parametrize("seed", range(10))
def test_the_same_stream_gives_the_same_instances_and_answers_as_pynetdicom(seed):
    ours, theirs = [], []
    with our_server(ours) as our_port, plain_server(theirs) as their_port:
        assert converse(our_port, seed) == converse(their_port, seed)
    assert ours
    assert ours == theirs
