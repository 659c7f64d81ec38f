"""Peers that stall, and a node that must stop all the same. Their timeouts here are an hour."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BytesIO

import pytest
from pydicom import uid

from dicom_node.config.model import Config
from dicom_node.config.tables import Destination
from dicom_node.deliver.dimse import Dimse
from dicom_node.deliver.stow import Stow
from dicom_node.demo.pacs import HOST
from dicom_node.network.answer import Unreachable
from tests.support import wire
from tests.support.harness import PATIENCE_S, Node, destination, wait_until
from tests.support.receiver import listening
from tests.support.studies import pet_study

HOUR_S = 3600
PET = uid.PositronEmissionTomographyImageStorage


@contextmanager
def stalled_archive(accepts):
    """Provide the port of a peer that never answers, and an event that is set once it stalls."""
    has_stalled, is_over = threading.Event(), threading.Event()

    def script(peer, stream):
        if accepts:
            peer.sendall(wire.acceptance(wire.read_pdu(stream)[1]))
        stream.read(1)
        has_stalled.set()
        is_over.wait()

    with wire.scripted_peer(script) as port:
        try:
            yield port, has_stalled
        finally:
            is_over.set()


@pytest.mark.parametrize("stage", ["association", "C-STORE", "http", "https"])
def test_a_send_to_a_stalled_archive_is_interrupted(stage):
    pet_study(1)[0].save_as(file := BytesIO(), enforce_file_format=True)
    with ThreadPoolExecutor() as pool, stalled_archive(stage == "C-STORE") as (port, has_stalled):
        if stage.startswith("http"):
            to = Stow(Config(), Destination(url=f"{stage}://{HOST}:{port}", timeout_s=HOUR_S))
        else:
            to = Dimse(Config(), Destination(**destination(port, timeout_s=HOUR_S)))
        before = set(threading.enumerate())
        sending = pool.submit(list, to.send([PET], [file.getvalue()]))
        assert has_stalled.wait(PATIENCE_S)
        to.interrupt()
        assert isinstance(sending.exception(PATIENCE_S), Unreachable)
        started = set(threading.enumerate()) - before - pool._threads
        assert all(thread.daemon for thread in started)  # None keeps the process alive.


def stall_inside_a_pdu(peer):
    peer.sendall(b"\x04\x00\x00\x00\x10\x00\x00")


def read_no_answer(peer):
    """Send C-STOREs until the receiver, whose answers are never read, takes no more."""
    values = {"CommandField": 1, "CommandDataSetType": 0, "AffectedSOPInstanceUID": "1" * 60_000}
    store = wire.pdv(1, wire.command(**values), True) + wire.pdv(1, b"no", False)
    peer.settimeout(0.5)
    with suppress(TimeoutError):
        while True:
            peer.sendall(wire.pdu(wire.P_DATA_TF, store))


@pytest.mark.filterwarnings("ignore:The value length")
@pytest.mark.parametrize("stall", [lambda peer: None, stall_inside_a_pdu, read_no_answer])
def test_stopping_cuts_off_a_stalled_sender(tmp_path, stall):
    proposal = wire.proposal(1, PET, uid.ImplicitVRLittleEndian)
    with socket.socket() as peer:
        with listening(tmp_path, limits={"silence_s": HOUR_S}) as scp:
            peer.connect((HOST, scp.port))
            peer.sendall(wire.association_pdu(wire.ASSOCIATE_RQ, [proposal]))
            assert peer.recv(2**16)[0] == wire.ASSOCIATE_AC
            stall(peer)
        wait_until(lambda: not scp.receiver._acceptors)


def test_sigterm_ends_a_node_whose_archives_have_stalled(tmp_path):
    with (
        stalled_archive(True) as (pacs_port, pacs_has_stalled),
        stalled_archive(False) as (web_port, web_has_stalled),
    ):
        destinations = {
            "pacs": destination(pacs_port, timeout_s=HOUR_S),
            "web": {"url": f"http://{HOST}:{web_port}", "timeout_s": HOUR_S},
        }
        with Node(tmp_path, destinations=destinations) as node:
            node.send(pet_study(1))
            assert pacs_has_stalled.wait(PATIENCE_S)
            assert web_has_stalled.wait(PATIENCE_S)
            assert node.stop() == 0
    causes = [event["cause"] for event in node.events("destination unreachable")]
    assert causes == ["the node was stopped before an answer came"] * 2
    assert node.sql("SELECT DISTINCT state, refusals FROM outbox") == [
        {"state": "pending", "refusals": 0}
    ]
