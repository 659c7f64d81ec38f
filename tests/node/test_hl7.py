"""HL7 results, as read and validated by hl7apy, which plays no part in writing them."""

import re
import socketserver
import threading
from types import SimpleNamespace

import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from dicom_node.config.model import Config
from dicom_node.config.tables import Destination
from dicom_node.deliver import oru
from dicom_node.deliver.mllp import Mllp, read_acknowledgement
from dicom_node.demo.pacs import HOST, free_port
from dicom_node.network.answer import Unanswered, Unreachable, Verdict
from tests.support.harness import Node, destination, wait_until
from tests.support.studies import number, of_kind, of_study, pet_study, with_tracer

ESCAPES = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\"}


def parsed(data, level=VALIDATION_LEVEL.STRICT):
    """Return a message's segments by name, once it has passed as an ORU^R01 of v2.5.1."""
    message = parse_message(data.decode(), level)
    assert message.validate()

    def segments(parent):
        for child in parent.children:
            yield from [child] if child.classname == "Segment" else segments(child)

    msh, pid, obr, *obx = segments(message)
    return SimpleNamespace(
        msh=msh, pid=pid, obr=obr, obx={one.obx_3.ce_1.value: one for one in obx}
    )


def unescaped(field):
    return re.sub(r"\\(.)\\", lambda found: ESCAPES[found[1]], field.value)


def acknowledgement(message, code, more=""):
    control_id = message.split(b"|")[9].decode()
    return f"MSH|^~\\&|RIS||||20270101||ACK|1|P|2.5.1\rMSA|{code}|{control_id}{more}\r".encode()


class Ris(socketserver.TCPServer):
    """An MLLP receiver on loopback. It answers with `codes`, then with AA, and in pieces."""

    def __init__(self):
        super().__init__((HOST, 0), None)
        self.port, self.codes, self.offered, self.accepted = self.server_address[1], [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, connection, _):
        block = b""
        while not block.endswith(b"\x1c\r"):
            if not (part := connection.recv(2**16)):
                return
            block += part
        assert block[0] == 0x0B
        self.offered.append(message := block[1:-2])
        code = self.codes.pop(0) if self.codes else "AA"
        if code == "AA":
            self.accepted.append(message)
        for byte in b"\x0b" + acknowledgement(message, code) + b"\x1c\r" if code else b"":
            connection.sendall(bytes([byte]))

    def about(self, study):
        uid = study[0].StudyInstanceUID.encode()
        # When strict, hl7apy takes every OBX-5 for an ST, and so refuses a long TX.
        return [parsed(one, VALIDATION_LEVEL.TOLERANT) for one in self.accepted if uid in one]


@pytest.fixture(scope="module")
def ris():
    with Ris() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs, ris):
    to_ris = {"hl7": True, "host": HOST, "port": ris.port, "receiving_application": "RIS"}
    tables = {
        "destinations": {"pacs": destination(pacs.port), "ris": to_ris},
        "routing": {"quiet_s": 0.3, "gap_s": 1},
    }
    with Node(tmp_path_factory.mktemp("node"), **tables) as running:
        yield running


def send(node, study, **tags):
    for dataset in study:
        dataset.update(tags)
    node.send(study)
    node.settle()


def test_the_numbers_of_the_sr_arrive_once_acknowledged_and_are_then_corrected(node, pacs, ris):
    ris.codes, before = ["AR", None, "AE"], len(ris.offered)
    send(node, study := pet_study(1))
    assert len({message.split(b"|")[9] for message in ris.offered[before:]}) == 1
    assert len(ris.offered) - before == 4
    send(node, study, PatientWeight=99)
    messages, reports = ris.about(study), of_kind(of_study(pacs.received, study), "sr")
    assert [one.obr.obr_25.value for one in messages] == ["P", "C"]
    assert len({one.obr.obr_3.value for one in messages}) == 1
    assert len({one.msh.msh_10.value for one in messages}) == 2
    for message, report in zip(messages, reports, strict=True):
        tmtv = message.obx["tmtv_ml"]
        assert float(tmtv.obx_5.value) == pytest.approx(number(report, "TMTV"), rel=1e-5)
        assert (tmtv.obx_2.value, tmtv.obx_6.value) == ("NM", "mL^^UCUM")
        assert message.pid.pid_3.cx_1.value == report.PatientID
        assert message.obr.obr_18.value == report.AccessionNumber
        assert "not reviewed" in message.obx["notice"].obx_5.value
    assert messages[0].msh.msh_5.value == "RIS"
    assert "ok    destination ris: takes a connection" in node.command("check").stdout


def test_a_wrong_patients_result_is_marked_wrong_and_the_right_patient_gets_a_new_one(node, ris):
    study = pet_study(2)
    send(node, study, PatientID="WRONG")
    send(node, study, PatientID="RIGHT")
    wait_until(lambda: len(ris.about(study)) == 3)
    first, retraction, right = ris.about(study)
    assert [one.pid.pid_3.cx_1.value for one in ris.about(study)] == ["WRONG", "WRONG", "RIGHT"]
    assert retraction.obr.obr_3.value == first.obr.obr_3.value != right.obr.obr_3.value
    tmtv = retraction.obx["tmtv_ml"]
    assert (tmtv.obx_11.value, tmtv.obx_5.value, right.obr.obr_25.value) == ("W", "", "P")


def test_a_withdrawn_reports_numbers_are_deleted(node, ris):
    send(node, study := pet_study(3))
    node.send(with_tracer(study, "PSMA-1007"))
    (last,) = wait_until(lambda: ris.about(study)[1:])
    assert (last.obr.obr_25.value, last.obx["tmtv_ml"].obx_11.value) == ("C", "D")
    assert "withdrawn" in last.obx["headline"].obx_5.value


def test_a_result_whose_images_move_to_another_study_is_marked_wrong(node, ris):
    send(node, study := pet_study(4))
    send(node, pet_study(4), PatientID="RIGHT", StudyInstanceUID="1.2.3.4.5.6.7.8.9")
    wait_until(lambda: len(ris.about(study)) == 3)
    assert [one.obx["tmtv_ml"].obx_11.value for one in ris.about(study)] == ["P", "W", "D"]


def test_a_stray_patients_result_is_marked_wrong_though_nothing_supersedes_it(node, ris):
    study, stray = pet_study(5), pet_study(6)
    send(node, study + stray, StudyInstanceUID=study[0].StudyInstanceUID)
    wrong = stray[0].PatientID
    send(node, stray, PatientID=study[0].PatientID)

    def said():
        theirs = [one for one in ris.about(study) if one.pid.pid_3.cx_1.value == wrong]
        return [one.obx["tmtv_ml"].obx_11.value for one in theirs]

    wait_until(lambda: said() == ["P", "W"], said)


def revision(text="Plain", signed_by=None, value=1.5, **tags):
    report = {
        "headline": text,
        "demonstration": False,
        "signed_by": signed_by,
        "checks": [{"label": "Weight", "passed": False, "detail": "It is missing."}],
        "conclusions": {},
        "predictions": [],
        "measurements": {"x": value},
        "labels": {"x": {"label": "X", "unit": "1"}},
    }
    empty = ("IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyDate")
    usual = dict.fromkeys((*empty, "AccessionNumber"), "") | {"PatientID": "1"}
    filed_under = usual | {"StudyInstanceUID": "1.2"} | tags
    return SimpleNamespace(
        number=1, route="fdg", created_at=1e9, findings=[report], filed_under=filed_under
    )


def message_of(current, *earlier):
    to = Destination(hl7=True, host=HOST, port=1)
    return oru.result_message(oru.Heading("NODE", to, "C1", "R1"), current, earlier)


@pytest.mark.parametrize(
    ("signers", "status"),
    [
        ([None], "P"),
        (["Ann"], "F"),
        (["Ann", None], "F"),
        (["Bo", "Ann"], "C"),
        ([None, "Ann"], "C"),
    ],
)
def test_a_signature_makes_a_result_final(signers, status):
    message = parsed(message_of(*(revision(signed_by=name) for name in signers)))
    assert message.obr.obr_25.value == message.obx["x"].obx_11.value == status
    assert message.obx["x"].obx_16.value == (f"^{signers[0]}" if signers[0] else "")
    assert message.obx["failed_checks"].obx_5.value == "Weight: It is missing."


def test_text_stays_text():
    text = "a|b^c~d&e\\f \\.br\\ 5 µL\rOBX|9|NM\n\x1c\r\x0bMSH"
    tags = {"PatientID": "1|2^3", "PatientName": "Müller&Co^Jörg^M^Dr^Jr=ミュラー"}
    data = message_of(revision(text, **tags))
    message = parsed(data)
    assert not re.search(rb"[\n\x0b\x1c]", data)
    assert unescaped(message.obx["headline"].obx_5) == re.sub(r"[\r\n\x0b\x1c]", " ", text)
    assert unescaped(message.pid.pid_3.cx_1) == "1|2^3"
    name = message.pid.pid_5
    assert (unescaped(name.xpn_1), name.xpn_2.value) == ("Müller&Co", "Jörg")
    assert (name.xpn_4.value, name.xpn_5.value) == ("Jr", "Dr")


@pytest.mark.parametrize(
    ("value", "written"),
    [(100, "100"), (0, "0"), (-1e-9, "0"), (2.5e-5, "0.000025"), (-3.5, "-3.5")],
)
def test_a_number_has_no_exponent(value, written):
    assert f"|1|{written}|1^^UCUM|".encode() in message_of(revision(value=value))


@pytest.mark.parametrize(
    ("code", "verdict"),
    [("AA", "STORED"), ("CA", "STORED"), ("AE", "REFUSED"), ("AR", "LATER"), ("XX", "UNKNOWN")],
)
def test_an_acknowledgement_decides(code, verdict):
    message = message_of(revision())
    assert read_acknowledgement(acknowledgement(message, code), message).verdict.name == verdict


def test_only_this_messages_acknowledgement_counts_and_its_words_are_kept_apart():
    message = message_of(revision())
    other = acknowledgement(message.replace(b"C1", b"C2"), "AA")
    for block in (other, b"", b"HTTP/1.1 200 OK", b"MSH|^~\\&|", b"\xff"):
        assert read_acknowledgement(block, message).verdict is Verdict.UNKNOWN
    refusal = acknowledgement(message, "AE", "|No Doe\nERR|||204").replace(b"\r", b"\r\n")
    answer = read_acknowledgement(refusal, message)
    assert (answer.detail, answer.comment) == ("acknowledgement AE", "No Doe ERR|||204")


def test_a_message_that_found_no_receiver_is_known_not_to_have_arrived():
    absent = Mllp(Config(), Destination(hl7=True, host=HOST, port=free_port()))
    with pytest.raises(Unreachable, match="check host, port") as raised:
        list(absent.send([], [message_of(revision())]))
    assert not isinstance(raised.value, Unanswered)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"hl7": True, "host": HOST}, "needs host and port"),
        ({"hl7": True, "host": HOST, "port": 1, "commitment": True}, "commitment does not apply"),
        ({"url": "http://a", "fetch_images": True}, "fetch_images does not apply"),
        (destination(1, receiving_facility="A"), "receiving_facility does not apply"),
    ],
)
def test_a_setting_of_another_protocol_is_refused(table, cause):
    with pytest.raises(ValueError, match=cause):
        Destination(**table)
