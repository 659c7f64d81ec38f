"""Peers whose association PDUs bend or break the rules, in both directions and beside DCMTK."""

import os
import socket
import subprocess
import threading
from contextlib import suppress

import pytest
from pydicom import uid
from pynetdicom.pdu import A_ASSOCIATE_AC
from pynetdicom.sop_class import Verification

from dicom_node.config.model import Config
from dicom_node.config.tables import Destination
from dicom_node.deliver.dimse import Dimse
from dicom_node.demo.pacs import HOST, free_port
from dicom_node.network.answer import Unreachable
from tests.support import wire
from tests.support.harness import loopback_only, wait_until
from tests.support.receiver import listening
from tests.support.wire import CLASS_UID, MAXIMUM_LENGTH, item

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

IMPLICIT, USUAL = uid.ImplicitVRLittleEndian, MAXIMUM_LENGTH + CLASS_UID
ECHO = wire.proposal(1, Verification, IMPLICIT)
ODD_PEERS = {
    "usual": {},
    "unknown sub-item": {"user": USUAL + item(0x5F, "vendor")},
    "unknown sub-item first": {"user": item(0xA0, "") + USUAL},
    "padded version name": {"user": USUAL + item(0x55, b"PACS 1.0\0\0")},
    "long version name": {"user": USUAL + item(0x55, "A_VERSION_NAME_OF_25_SIGNS")},
    "Latin-1 version name": {"user": USUAL + item(0x55, b"R\xf6ntgen\\2")},
    "empty version name": {"user": USUAL + item(0x55, "")},
    "padded class UID": {"user": MAXIMUM_LENGTH + item(0x52, b"2.25.1\0\0")},
    "no class UID": {"user": MAXIMUM_LENGTH},
    "no maximum length": {"user": CLASS_UID},
    "asynchronous window": {"user": USUAL + item(0x53, b"\0\5\0\5")},
    "unknown item": {"extra": item(0x60, "vendor")},
    "more version bits": {"version": 3},
    "Latin-1 title": {"calling": b"R\xd6NTGEN"},
    "junk after a title": {"calling": b"CT1\0\xcd\xcd\xcd\xcd"},
}


@pytest.fixture(scope="module")
def scp(tmp_path_factory):
    with listening(tmp_path_factory.mktemp("scp")) as running:
        yield running


@pytest.fixture(scope="module")
def storescp(program, tmp_path_factory):
    """The port of DCMTK's storage SCP."""
    folder, port = tmp_path_factory.mktemp("storescp"), free_port()
    env = os.environ | {"LD_PRELOAD": str(loopback_only(folder))}

    def is_up():
        with suppress(OSError):
            return echoes(port, [ECHO])

    with subprocess.Popen([program("storescp"), str(port)], cwd=folder, env=env) as process:
        try:
            wait_until(is_up)
            yield port
        finally:
            process.kill()


def echo_pdu(**values):
    values |= {"AffectedSOPClassUID": Verification, "CommandDataSetType": 0x0101}
    return wire.pdu(wire.P_DATA_TF, wire.pdv(1, wire.command(**values), True))


ECHO_RQ = echo_pdu(CommandField=0x30, MessageID=1)
ECHO_RSP = echo_pdu(CommandField=0x8030, MessageIDBeingRespondedTo=1, Status=0)


def answers(port, *requests):
    with socket.create_connection((HOST, port), 60) as peer, peer.makefile("rb") as stream:
        for request in requests:
            peer.sendall(request)
            yield wire.read_pdu(stream)


def echoes(port, contexts, **oddity):
    replies = answers(port, wire.association_pdu(wire.ASSOCIATE_RQ, contexts, **oddity), ECHO_RQ)
    return next(replies)[0] == wire.ASSOCIATE_AC and wire.pdu(*next(replies)) == ECHO_RSP


def odd_archive(**oddity):
    def script(peer, stream):
        peer.sendall(wire.acceptance(wire.read_pdu(stream)[1], **oddity))
        for reply in (ECHO_RSP, wire.pdu(wire.RELEASE_RP, bytes(4))):
            wire.read_pdu(stream)
            peer.sendall(reply)

    return wire.scripted_peer(script)


def check(port):
    Dimse(Config(), Destination(ae_title="PACS", host=HOST, port=port)).check()


@pytest.mark.parametrize("name", ODD_PEERS)
def test_an_odd_peer_can_associate_in_both_directions(scp, name):
    assert echoes(scp.port, [ECHO], **ODD_PEERS[name])
    with odd_archive(**ODD_PEERS[name]) as port:
        check(port)


@pytest.mark.parametrize("name", ["unknown sub-item", "padded version name", "long version name"])
def test_dcmtk_takes_these_peers_too(storescp, program, name):
    assert echoes(storescp, [ECHO], **ODD_PEERS[name])
    with odd_archive(**ODD_PEERS[name]) as port:
        subprocess.run([program("echoscu"), HOST, str(port)], check=True)


def test_a_bad_context_is_rejected_alone(scp):
    contexts = [
        wire.proposal(1, Verification + "\0", IMPLICIT + " "),
        wire.proposal(3, uid.CTImageStorage),
        wire.proposal(5, "1." * 40, IMPLICIT),
        wire.proposal(7, "", IMPLICIT),
        wire.proposal(9, uid.CTImageStorage, b"\xff\xfe", "", IMPLICIT),
    ]
    (reply,) = answers(scp.port, wire.association_pdu(wire.ASSOCIATE_RQ, contexts))
    (accepted := A_ASSOCIATE_AC()).decode(wire.pdu(*reply))
    is_taken = {one.context_id: one.result == 0 for one in accepted.presentation_context}
    assert is_taken == {1: True, 3: False, 5: False, 7: False, 9: True}


@pytest.mark.parametrize("number", [0, 2, 1])
def test_an_even_or_repeated_context_id_is_aborted_and_logged(scp, caplog, number):
    contexts = [ECHO, wire.proposal(number, uid.CTImageStorage, IMPLICIT)]
    (reply,) = answers(scp.port, wire.association_pdu(wire.ASSOCIATE_RQ, contexts))
    assert reply[0] == wire.ABORT
    wait_until(lambda: any("even or used twice" in str(vars(r)) for r in caplog.records))
    assert echoes(scp.port, [ECHO])


@pytest.mark.parametrize(
    "reply",
    [
        wire.pdu(wire.ASSOCIATE_RJ, b"\0\x09\x09\x09"),
        wire.pdu(wire.ABORT, b"\0\0\x09\x09"),
        wire.pdu(wire.ASSOCIATE_AC, b"short"),
        wire.association_pdu(wire.ASSOCIATE_AC, [item(0x21, b"\2\0\0\0")]),
    ],
    ids=["unknown rejection", "unknown abort", "cut short", "even context ID"],
)
def test_a_senseless_reply_is_unreachable_and_kills_no_thread(reply):
    def script(peer, stream):
        wire.read_pdu(stream)
        peer.sendall(reply)
        stream.read()

    before = set(threading.enumerate())
    with wire.scripted_peer(script) as port, pytest.raises(Unreachable):
        check(port)
    wait_until(lambda: set(threading.enumerate()) <= before)
