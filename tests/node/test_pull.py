"""`dicom-node pull`, from Orthanc and from archives that answer C-MOVE in unusual ways."""

import threading
import time
from contextlib import contextmanager
from io import BytesIO
from unittest.mock import patch

import pydicom
import pytest
from pynetdicom import AE, build_context, evt
from pynetdicom.dimse_primitives import C_MOVE
from pynetdicom.service_class import QueryRetrieveServiceClass

from dicom_node.config import load_config
from dicom_node.config.tables import Destination
from dicom_node.demo import protocols
from dicom_node.demo.pacs import HOST, free_port, send
from dicom_node.network.query import SOP_CLASSES
from dicom_node.tasks.pull import Order, pull_studies
from tests.support.harness import Node, Orthanc, destination
from tests.support.studies import of_kind, of_study, pet_study

ACCESSION, TIMEOUT_S = {"AccessionNumber": "A1"}, 2


def test_pull_from_orthanc_by_accession_date_and_cohort(tmp_path, program):
    studies = [pet_study(seed) for seed in range(3)]
    node = Node(tmp_path)
    peers = {"node": ["DICOMNODE", HOST, node.port]}
    peers["astray"] = ["ASTRAY", HOST, free_port()]
    with Orthanc(program("Orthanc"), tmp_path / "orthanc", DicomModalities=peers) as orthanc:
        for number, study in enumerate(studies):
            for dataset in study:
                dataset.AccessionNumber, dataset.StudyDate = f"00{number}", f"2024010{number + 1}"
                dataset.save_as(file := BytesIO(), enforce_file_format=True)
                orthanc.http.post("/instances", content=file.getvalue()).raise_for_status()
        node.configure(destinations={"pacs": destination(orthanc.port)})
        listed = node.command("pull", "--since", "2024-01-02", "--until", "2024-01-03", "--dry-run")
        assert sorted(listed.stdout.splitlines()) == ["20240102 001 PT", "20240103 002 PT"]

        with node:
            assert node.command("pull", "--accession", "00*").returncode == 2
            assert node.command("pull", "--since", "2024-01-01", "--limit", "2").returncode == 2
            pulled = node.command(
                "pull", "--accession", "000", "--accession", "9", "--route", "lymphoma"
            )
            assert (pulled.returncode, pulled.stdout.count("9: not found")) == (1, 1), pulled

            (tmp_path / "cohort.csv").write_text("Our cohort\n\nID;Accession\na;001\n")
            arguments = ["--cohort", tmp_path / "cohort.csv", "--hold", "--out", tmp_path / "out"]
            assert node.command("pull", *arguments).returncode == 0
            node.settle()
            assert node.sql("SELECT route FROM revisions") == [
                {"route": "lymphoma"},
                {"route": "fdg"},
            ]

            node.stop()
            node.configure(node={"ae_title": "ASTRAY"})
            assert node.start().command("pull", "--accession", "002").returncode == 1
            assert node.study(studies[2])["state"] == "ignored"

        results = orthanc.results()
        assert [len(of_kind(of_study(results, study), "sr")) for study in studies] == [1, 0, 0]
    written = {pydicom.dcmread(file).SOPInstanceUID for file in (tmp_path / "out/001").iterdir()}
    assert written == {dataset.SOPInstanceUID for dataset in studies[1]}


@contextmanager
def scripted_archive(study, on_move):
    """Provide the port of an archive that lists one study and sends no pending responses.

    `on_move` is called for a C-MOVE, and returns the final response's attributes.
    """

    def find(event):
        yield 0xFF00, protocols.dataset({"StudyInstanceUID": study[0].StudyInstanceUID} | ACCESSION)

    def move(service, request, context):
        response = C_MOVE()
        response.MessageIDBeingRespondedTo = request.MessageID
        response.AffectedSOPClassUID = request.AffectedSOPClassUID
        for keyword, value in on_move().items():
            setattr(response, keyword, value)
        service.dimse.send_msg(response, context.context_id)

    contexts, handlers = list(map(build_context, SOP_CLASSES)), [(evt.EVT_C_FIND, find)]
    server = AE().start_server((HOST, 0), False, evt_handlers=handlers, contexts=contexts)
    with patch.object(QueryRetrieveServiceClass, "_move_scp", move):
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def pull(node, study, on_move, out=None):
    """Pull from a scripted archive into the running node. Return if it went well, and the line."""
    with scripted_archive(study, on_move) as port:
        archive = Destination(**destination(port, timeout_s=TIMEOUT_S))
        config = load_config(node.config).model_copy(update={"destinations": {"old": archive}})
        order = Order("test", None, None, None, False, out, False, 1)
        (outcome,) = pull_studies(config, list(ACCESSION.items()), order)
    return outcome


def final(status, completed=None, failed=None):
    counts = {"NumberOfCompletedSuboperations": completed, "NumberOfFailedSuboperations": failed}
    return {"Status": status} | counts


@pytest.mark.parametrize("claimed", [None, 0, 5])
def test_success_is_a_failure_if_nothing_came(node, claimed):
    node.send(study := pet_study(1)[:5])  # An earlier copy must not pass for this one.
    node.settle()
    is_good, line = pull(node, study, lambda: final(0, claimed))
    assert not is_good
    assert "nothing came" in line


def test_what_came_is_kept_and_counted_when_one_instance_failed(node, tmp_path):
    study = pet_study(2)[:5]
    is_good, line = pull(node, study, lambda: node.send(study) or final(0xB000, 5, 1), tmp_path)
    assert not is_good
    assert "5 instances, as study" in line
    assert "1 of 6 failed" in line
    assert len(list((tmp_path / "A1").iterdir())) == 5


def test_silence_is_no_timeout_while_instances_arrive(node):
    study = pet_study(3)[:8]

    def slowly():
        for image in study:
            node.send([image])
            time.sleep(TIMEOUT_S / 6)
        return final(0)

    is_good, line = pull(node, study, slowly)
    assert is_good, line
    assert "8 instances" in line


def test_an_archive_may_answer_first_and_send_afterwards(node):
    study = pet_study(4)[:5]
    later = threading.Timer(0.3, node.send, [study])
    is_good, line = pull(node, study, lambda: later.start() or final(0, 5))
    assert is_good, line
    assert "5 instances" in line


def test_silence_with_nothing_arriving_is_a_timeout(node):
    is_good, line = pull(node, pet_study(5), lambda: time.sleep(2 * TIMEOUT_S) or final(0))
    assert not is_good
    assert "timeout_s" in line


def test_orthanc_sends_a_study_of_which_the_node_refuses_one_instance(tmp_path, program):
    study = pet_study(6)[:5]
    study[2].PixelData = study[2].PixelData[:100]
    node = Node(tmp_path)
    peers = {"node": ["DICOMNODE", HOST, node.port]}
    with Orthanc(program("Orthanc"), tmp_path / "orthanc", DicomModalities=peers) as orthanc:
        send(study, orthanc.port, "PACS")
        node.configure(destinations={"pacs": destination(orthanc.port)})
        with node:
            pulled = node.command("pull", "--accession", study[0].AccessionNumber)
    assert pulled.returncode == 1
    assert "the node's log" in pulled.stdout


def test_a_transfer_that_stalls_after_success_is_not_whole(node):
    study, is_over = pet_study(7)[:5], threading.Event()
    sending = threading.Thread(
        target=send, args=(study, node.port, "DICOMNODE", "PACS", lambda _: is_over.wait())
    )
    is_good, line = pull(node, study, lambda: sending.start() or final(0, 5))
    is_over.set()
    sending.join()
    assert not is_good
    assert "stalled" in line
