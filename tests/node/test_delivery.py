"""The outbox, against archives that refuse, warn, fail or speak DICOMweb."""

import json
from pathlib import Path

from pydicom import uid

from dicom_node.demo.pacs import Pacs, free_port
from tests.conftest import missing
from tests.support.harness import Node, Orthanc, destination, wait_until
from tests.support.studies import KINDS, pet_study


class Moody(Pacs):
    """Answers each kind of object with a list of statuses, and then with the last of them."""

    def __init__(self, **statuses):
        self.statuses, self.offered = statuses, []
        super().__init__()

    def store(self, dataset):
        self.offered.append(dataset)
        statuses = self.statuses.get(KINDS[dataset.SOPClassUID], [0])
        return (statuses.pop(0) if len(statuses) > 1 else statuses[0]) or super().store(dataset)


def states(node, name):
    sql = "SELECT kind, state FROM outbox JOIN objects o ON o.id = object_id WHERE destination = ?"
    return {row["kind"]: row["state"] for row in node.sql(sql, name)}


def test_each_object_has_its_own_fate_at_each_destination(tmp_path):
    with (
        Pacs(sop_classes=[uid.SecondaryCaptureImageStorage]) as old,
        Moody(capture=[0xB000], sr=[0xA700, 0x0110, 0xC000, 0], seg=[0xA900]) as moody,
        Pacs() as choosy,
    ):
        destinations = {
            "old": destination(old.port),
            "moody": destination(moody.port),
            "reports": destination(choosy.port, objects=["sr"]),
            "brains": destination(choosy.port, routes=["amyloid"]),
            "down": destination(free_port()),
        }
        with Node(tmp_path, destinations=destinations) as node:
            node.send(pet_study(1))
            sql = "SELECT DISTINCT destination FROM outbox WHERE state = 'pending'"
            wait_until(lambda: node.sql(sql) == [{"destination": "down"}], lambda: node.log)
            assert states(node, "old") == {"capture": "stored", "sr": "refused", "seg": "refused"}
            assert states(node, "moody") == {"capture": "stored", "sr": "stored", "seg": "refused"}
            assert [KINDS[dataset.SOPClassUID] for dataset in choosy.received] == ["sr"]
            tries = [dataset for dataset in moody.offered if KINDS[dataset.SOPClassUID] == "sr"]
            assert len(tries) == 4
            assert all(dataset == tries[0] for dataset in tries)

            status = json.loads(node.command("status", "--json").stdout)
            assert (status["running"], status["studies"]["reported"]) == (True, 1)
            owed = {(row["destination"], row["state"]): row for row in status["outbox"]}
            assert owed["moody", "refused"]["detail"] == "status A900"
            checked = node.command("check")
            assert checked.returncode == 1
            assert "ok    destination old: answers C-ECHO" in checked.stdout
            assert "FAIL  destination down: no DICOM answer" in checked.stdout

            moody.statuses["seg"] = [0]
            assert node.command("retry").returncode == 0
            wait_until(lambda: states(node, "moody")["seg"] == "stored")
        assert node.command("status").returncode == 1


def test_stow_rs_to_orthanc(tmp_path, program):
    plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
    if not plugin.exists():
        missing("orthanc-dicomweb is not installed")
    settings = {"Plugins": [str(plugin)], "DicomWeb": {"Enable": True}}
    with Orthanc(program("Orthanc"), tmp_path / "orthanc", **settings) as orthanc:
        web = {"web": {"url": f"{orthanc.url}/dicom-web"}}
        with Node(tmp_path, destinations=web, delivery={"routes": {"lymphoma": "never"}}) as node:
            node.send(study := pet_study(1))
            node.send(pet_study(2), called="LYMPHOMA")
            node.settle()
            assert node.command("check").returncode == 0
            assert len(node.sql("SELECT 1 FROM revisions")) == 2
        results = orthanc.results()
    assert {KINDS[result.SOPClassUID] for result in results} == {"capture", "sr", "seg"}
    assert {result.PatientID for result in results} == {study[0].PatientID}
