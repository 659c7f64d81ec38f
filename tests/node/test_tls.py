import socket
import subprocess

from dicom_node.demo.pacs import HOST
from tests.support.certificates import make_certificates
from tests.support.harness import Node, Orthanc, destination
from tests.support.studies import of_kind, pet_study


def test_tls_in_both_directions_with_client_certificates(tmp_path, program):
    known = make_certificates(program("openssl"), tmp_path / "known", "node", "pacs")
    stranger = make_certificates(program("openssl"), tmp_path / "other", "stranger")["stranger"]
    pacs = known["pacs"]
    (tmp_path / "study").mkdir()
    for place, dataset in enumerate(pet_study(1)):
        dataset.save_as(tmp_path / "study" / f"{place}.dcm", enforce_file_format=True)

    def dcmtk(tool, options, *files):
        command = [program(tool), *options, "-aec", "DICOMNODE", HOST, str(node.port), *files]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def identity(of):
        return ["+tls", of["private_key"], of["certificate"], "+cf", pacs["trusted"]]

    orthanc = Orthanc(
        program("Orthanc"),
        tmp_path / "orthanc",
        DicomTlsEnabled=True,
        DicomTlsCertificate=pacs["certificate"],
        DicomTlsPrivateKey=pacs["private_key"],
        DicomTlsTrustedCertificates=pacs["trusted"],
    )
    secure = {"pacs": destination(orthanc.port, tls=True)}
    with (
        orthanc,
        Node(tmp_path, node={"tls": True}, tls=known["node"], destinations=secure) as node,
    ):
        with socket.create_connection((HOST, node.port)) as stalled:
            stalled.sendall(b"\x16\x03")  # Half a handshake holds up nobody.
            assert dcmtk("storescu", [*identity(pacs), "+sd"], tmp_path / "study")
        node.settle()
        assert of_kind(orthanc.results(), "sr")

        assert dcmtk("echoscu", identity(pacs))
        assert not dcmtk("echoscu", [])
        assert not dcmtk("echoscu", ["+tla", "+cf", pacs["trusted"]])
        assert not dcmtk("echoscu", identity(stranger))
        assert "CERTIFICATE_VERIFY_FAILED" in node.log

        assert node.command("check").returncode == 0
        node.configure(tls={"trusted": stranger["trusted"]})
        assert "FAIL  destination pacs" in node.command("check").stdout


def test_a_destination_that_asks_for_no_certificate_needs_only_its_authority(tmp_path, program):
    pacs = make_certificates(program("openssl"), tmp_path, "pacs")["pacs"]
    with Orthanc(
        program("Orthanc"),
        tmp_path / "orthanc",
        DicomTlsEnabled=True,
        DicomTlsCertificate=pacs["certificate"],
        DicomTlsPrivateKey=pacs["private_key"],
        DicomTlsTrustedCertificates=pacs["trusted"],
        DicomTlsRemoteCertificateRequired=False,
    ) as orthanc:
        secure = {"pacs": destination(orthanc.port, tls=True)}
        node = Node(tmp_path, tls={"trusted": pacs["trusted"]}, destinations=secure)
        checked = node.command("check")
    assert checked.returncode == 0, checked.stdout
    assert "destination pacs: answers C-ECHO" in checked.stdout
