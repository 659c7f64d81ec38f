"""STOW-RS against a server that answers as it is told to, and against Orthanc."""

import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from pathlib import Path

import httpx
import pytest

from dicom_node.config.model import Config
from dicom_node.config.tables import Destination, Tls
from dicom_node.deliver.stow import Stow
from dicom_node.deliver.stow_response import Response, answer_to_store, require_search_result
from dicom_node.demo.pacs import HOST, Pacs
from dicom_node.network.answer import Unreachable, Verdict
from tests.conftest import missing
from tests.support.certificates import make_certificates
from tests.support.harness import Node, Orthanc, destination, wait_until
from tests.support.studies import of_kind, of_study, pet_study

STORED, LATER, REFUSED = Verdict.STORED, Verdict.LATER, Verdict.REFUSED
REFERENCED, FAILED, OTHER_FAILURES = "00081199", "00081198", "0008119A"
SOP_UID, WARNING, REASON, COMMENT = "00081155", "00081196", "00081197", "00000902"
LOGIN = b"<!DOCTYPE html><html><body><p>Please sign in</p></body></html>"


def as_json(dataset):
    def convert(item):
        return {
            tag: {"Value": list(map(convert, value)) if isinstance(value, list) else [value]}
            for tag, value in item.items()
        }

    return json.dumps(convert(dataset))


def as_xml(dataset, namespace=""):
    def attributes(item):
        return "".join(
            f'<DicomAttribute tag="{tag}">{content(value)}</DicomAttribute>'
            for tag, value in item.items()
        )

    def content(value):
        if isinstance(value, list):
            return "".join(f'<Item number="1">{attributes(item)}</Item>' for item in value)
        return f'<Value number="1">{value}</Value>'

    opening = f'<?xml version="1.0" encoding="UTF-8"?>\n<NativeDicomModel{namespace}>'
    return f"{opening}{attributes(dataset)}</NativeDicomModel>"


FORMS = {
    "json": as_json,
    "json in a list": lambda dataset: f"\ufeff[{as_json(dataset)}]",
    "xml": as_xml,
    "xml with namespace": lambda dataset: as_xml(
        dataset, ' xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM"'
    ),
}


def judge(code, body=b"", **headers):
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    return answer_to_store(Response(code, names, body))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("code", "report", "verdict"),
    [
        (200, {}, STORED),
        (200, {REFERENCED: [{SOP_UID: "2.25.1"}], FAILED: []}, STORED),
        (201, {REFERENCED: [{SOP_UID: "2.25.1"}]}, STORED),
        (202, {REFERENCED: [{SOP_UID: "2.25.1", WARNING: 0xB000}]}, STORED),
        (202, {}, LATER),
        (200, {FAILED: [{REASON: 0xA700}]}, LATER),
        (200, {FAILED: [{REASON: 0xC000}]}, REFUSED),
        (200, {OTHER_FAILURES: [{REASON: 0x0110}]}, LATER),
        (202, {FAILED: [{REASON: 0x0122}]}, REFUSED),
        (409, {FAILED: [{REASON: 0xB00F}]}, LATER),
        (409, {FAILED: [{REASON: 0}]}, LATER),
        (409, {FAILED: [{SOP_UID: "2.25.1"}]}, LATER),
        (409, {FAILED: [{REASON: 0x0111}]}, STORED),
        (409, {FAILED: [{REASON: 0xB00E}]}, STORED),
        (409, {REFERENCED: [{SOP_UID: "2.25.1"}]}, REFUSED),
        (500, {REFERENCED: [{SOP_UID: "2.25.1"}]}, LATER),
    ],
)
def test_a_report_means_the_same_in_json_and_xml(form, code, report, verdict):
    assert judge(code, FORMS[form](report).encode()).verdict is verdict


@pytest.mark.parametrize(
    ("code", "body", "verdict"),
    [
        (200, b"", STORED),
        (201, b"", STORED),
        (204, b"", STORED),
        (202, b"", LATER),
        (200, LOGIN, LATER),
        (200, b'{"error": "Sign in"}', LATER),
        (200, b"null", LATER),
        (200, as_json({FAILED: [{REASON: 0xA700}]}).encode()[:-3], LATER),
        (200, as_xml({FAILED: [{REASON: 0xA700}]}).encode()[:-3], LATER),
        pytest.param(200, b"[" * 100_000, LATER, id="nested without end"),
        (415, b"", REFUSED),
        (408, b"", LATER),
        (429, b"", LATER),
        (503, b"", LATER),
    ],
)
def test_a_response_without_a_report(code, body, verdict):
    assert judge(code, body, content_type="application/dicom+json").verdict is verdict


@pytest.mark.parametrize(("code", "key"), [(401, "authorization_file"), (302, "url"), (404, "url")])
def test_a_status_about_our_settings_names_the_setting(code, key):
    with pytest.raises(Unreachable, match=f"HTTP {code}; check {key}"):
        judge(code)


@pytest.mark.parametrize("form", FORMS)
def test_the_servers_words_are_kept_apart_from_ours(form):
    failure = {REASON: 0xA900, "00741048": [{COMMENT: "No patient\nDoe^Jane"}]}
    answer = judge(409, FORMS[form]({FAILED: [failure]}).encode())
    assert answer.detail == "HTTP 409 with failure reason A900"
    assert answer.comment == "No patient Doe^Jane"
    assert judge(400, b"Too\x1b old", content_type="text/plain").comment == "Too old"


@pytest.mark.parametrize(
    ("asked", "pause_s"),
    [
        ("120", 120),
        ("Sun, 06 Nov 1994 08:51:07 GMT", 90),
        ("Sun Nov  6 08:49:47 1994", 10),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        ("9" * 400, 3600),
        ("soon", None),
        ("", None),
    ],
)
def test_retry_after_is_read_by_the_servers_clock(asked, pause_s):
    answer = judge(503, retry_after=asked, date="Sun, 06 Nov 1994 08:49:37 GMT")
    assert answer.retry_after_s == pause_s


@pytest.mark.parametrize(
    ("code", "kind", "body", "is_dicomweb"),
    [
        (200, "application/dicom+json", b"[]", True),
        (200, "application/json", b"[\n]\n", True),
        (200, 'multipart/related; type="application/dicom+xml"', b"--b--", True),
        (204, "", b"", True),
        (405, "text/html", b"<p>Only POST", True),
        (200, "text/html", LOGIN, False),
        (200, "application/json", b'{"login": "/sso"}', False),
        (302, "text/html", b"", False),
    ],
)
def test_check_passes_only_on_a_dicomweb_answer(code, kind, body, is_dicomweb):
    response = Response(code, {"content-type": kind}, body)
    if is_dicomweb:
        require_search_result(response)
    else:
        with pytest.raises(Unreachable, match="check url"):
            require_search_result(response)


@contextmanager
def web_server(code, headers=(), body=b"", identity=None):
    """Provide the URL of a server that always answers so, and the list of requests it has seen."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append((self.path, self.headers["Authorization"]))
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(code)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

    with HTTPServer((HOST, 0), Handler) as server:
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity["certificate"], identity["private_key"])
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' * bool(identity)}://{HOST}:{server.server_port}/web/", seen
        finally:
            server.shutdown()


def test_a_post_carries_the_authorization(tmp_path):
    (tmp_path / "token").write_text("Bearer abc\n")
    with web_server(429, [("Retry-After", "7")]) as (url, seen):
        stow = Stow(Config(), Destination(url=url, authorization_file=tmp_path / "token"))
        (answer,) = stow.send([], [b"a"])
    assert (answer.verdict, answer.retry_after_s) == (LATER, 7)
    assert seen == [("/web/studies", "Bearer abc")]


def test_check_fails_on_a_login_page():
    with (
        web_server(200, [("Content-Type", "text/html")], LOGIN) as (url, _),
        pytest.raises(Unreachable, match="login page"),
    ):
        Stow(Config(), Destination(url=url)).check()


def test_a_private_authority_is_trusted_without_a_certificate_of_our_own(tmp_path, program):
    identity = make_certificates(program("openssl"), tmp_path, "web")["web"]
    with web_server(204, identity=identity) as (url, _):
        trusting = Stow(Config(tls=Tls(trusted=identity["trusted"])), Destination(url=url))
        assert [answer.verdict for answer in trusting.send([], [b"a"])] == [STORED]
        with pytest.raises(Unreachable, match=r"tls\.trusted"):
            Stow(Config(), Destination(url=url)).check()


def test_orthancs_own_reports_in_json_and_xml(tmp_path, program):
    plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
    if not plugin.exists():
        missing("orthanc-dicomweb is not installed")
    pet_study(1)[0].save_as(file := BytesIO(), enforce_file_format=True)
    settings = {"Plugins": [str(plugin)], "DicomWeb": {"Enable": True}}
    with Orthanc(program("Orthanc"), tmp_path, **settings) as orthanc:
        stow = Stow(Config(), Destination(url=f"{orthanc.url}/dicom-web"))
        stow.check()
        for accepted in ("application/dicom+json", "application/dicom+xml"):
            with httpx.Client(headers={"Accept": accepted}, trust_env=False) as client:
                good, bad = (stow._post(client, data) for data in (file.getvalue(), b"no DICOM"))
            assert good.headers["Content-Type"] == accepted
            assert answer_to_store(good).verdict is STORED
            assert answer_to_store(bad).verdict is not STORED
        assert len(orthanc.instances()) == 1
        with pytest.raises(Unreachable):
            Stow(Config(), Destination(url=f"{orthanc.url}/system")).check()


def test_retry_after_holds_for_later_studies_and_across_a_restart(tmp_path):
    with (
        web_server(503, [("Retry-After", "1800")]) as (url, seen),
        Pacs() as pacs,
        Node(tmp_path, destinations={"web": {"url": url}, "pacs": destination(pacs.port)}) as node,
    ):
        node.send(pet_study(1))
        (pause,) = wait_until(lambda: node.sql("SELECT ends_at FROM pauses"))
        assert pause["ends_at"] > time.time() + 1500
        node.stop()
        node.start().send(second := pet_study(2))
        wait_until(lambda: of_kind(of_study(pacs.received, second), "seg"))
        assert len(seen) == 1
        node.command("retry")
        wait_until(lambda: len(seen) == 2)
