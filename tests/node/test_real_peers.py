"""Real scans, sent by DCMTK, with the results kept by Orthanc."""

import subprocess

import pydicom
import pytest

from dicom_node.demo.pacs import HOST
from tests.support.harness import Node, Orthanc, wait_until
from tests.support.studies import KINDS, number, of_kind, series


@pytest.fixture
def storescu(program):
    def send(node, *paths, called="DICOMNODE", options=()):
        command = [program("storescu"), "+sd", "+r", *options, "-aec", called]
        subprocess.run([*command, HOST, str(node.port), *paths], check=True)

    return send


def test_a_real_pet_goes_round_once(tmp_path, testdata, program, storescu):
    scan = testdata("body-pet-sarcoma") / "PT"
    files = sorted(scan.iterdir())
    source = pydicom.dcmread(files[0])
    orthanc = Orthanc(program("Orthanc"), tmp_path / "orthanc")
    # With a quiet time this long, only the count of slices can start the job.
    with Node(tmp_path, orthanc.port, routing={"quiet_s": 3600, "gap_s": 3600}) as node:
        storescu(node, scan)
        wait_until(lambda: node.events("destination unreachable"), lambda: node.log)
        assert node.stop() == 0
        node.start()
        with orthanc:
            node.settle()
            results = orthanc.results()
            assert {KINDS[result.SOPClassUID] for result in results} == {"capture", "sr", "seg"}
            for keyword in ("PatientID", "PatientName", "StudyInstanceUID"):
                assert {str(r.get(keyword)) for r in results} == {str(source.get(keyword))}
            assert len(orthanc.http.get("/studies").json()) == 1
            assert number(of_kind(results, "sr")[0], "SUV") == pytest.approx(7.91, abs=0.005)

            for place, result in enumerate(results):
                result.save_as(file := tmp_path / f"result-{place}.dcm")
                verdict = subprocess.run(
                    [program("dciodvfy"), file], capture_output=True, text=True
                )
                assert "Error" not in verdict.stderr, verdict.stderr
                if KINDS[result.SOPClassUID] == "sr":
                    dump = subprocess.check_output([program("dsrdump"), file], text=True)
                    assert "Imaging Measurement Report" in dump

            storescu(node, scan, *tmp_path.glob("result-*.dcm"), options=["--required"])
            node.settle()
            assert len(node.events("job queued")) == 1
            assert sum(event["objects"] for event in node.events("objects stored")) == len(results)
            assert len(orthanc.results()) == len(results)
    assert source.PatientID not in node.log


def test_a_withheld_slice_is_named_and_then_the_report_follows(node, pacs, testdata, storescu):
    files = sorted((testdata("body-pet-sarcoma") / "PT").iterdir())
    late = files.pop(100)
    pacs.received.clear()
    storescu(node, *files)
    node.settle()
    (decline,) = pacs.received
    assert "DECLINED" in decline.SeriesDescription
    assert "missing" in node.study([decline])["reason"]

    storescu(node, late)
    node.settle()
    assert all("r2 supersedes" in name for name in series(pacs.received[1:]).values())
    assert number(of_kind(pacs.received, "sr")[0], "SUV") == pytest.approx(7.91, abs=0.005)


def test_a_compressed_pet_ct_with_scouts_and_value_maps(node, pacs, testdata, storescu):
    pacs.received.clear()
    storescu(node, testdata("chest-pet-ct-lung"), options=["--required", "--propose-jls-lossless"])
    node.settle()
    (report,) = of_kind(pacs.received, "sr")
    assert number(report, "SUV") == pytest.approx(42.2, abs=0.05)


@pytest.mark.parametrize("order", [("image", "mask"), ("mask", "image")])
def test_mr_and_its_contours_join_in_either_order(tmp_path, pacs, testdata, storescu, order):
    pacs.received.clear()
    with Node(tmp_path, pacs.port, routing={"quiet_s": 1.5}) as node:
        storescu(node, *testdata("mr-sarcoma").glob(f"*/{order[0]}"))
        node.settle()
        assert not pacs.received
        assert node.sql("SELECT state FROM studies") == [{"state": "waiting"}]
        storescu(node, *testdata("mr-sarcoma").glob(f"*/{order[1]}"))
        node.settle()
        findings = node.sql("SELECT findings FROM revisions ORDER BY id")[-1]["findings"]
    assert "t1_original_firstorder_Mean" in findings
    assert "t2fs_original_firstorder_Mean" in findings
    assert of_kind(pacs.received, "sr")
