from io import BytesIO

import pydicom

from dicom_node.demo.pacs import HOST, free_port
from tests.support.harness import Node, Orthanc, destination
from tests.support.studies import of_kind, of_study, pet_study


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
