"""What becomes of a result when the method behind it changes, or fails."""

import pytest

from tests.support.harness import Node
from tests.support.segmenter import segmenter_table
from tests.support.studies import number, of_kind, of_study, pet_study


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    folder = tmp_path_factory.mktemp("node")
    tables = {"routing": {"quiet_s": 0.3}, "work": {"tries": 1}}
    with Node(folder, pacs.port, pipelines=segmenter_table(folder / "model"), **tables) as running:
        yield running


def send(node, study, model):
    (node.folder / "model").write_text(model)
    node.send(study)
    node.settle()


def retry(node, study, model):
    (node.folder / "model").write_text(model)
    node.command("retry", study[0].StudyInstanceUID)
    node.settle()


def test_retry_replaces_a_result_only_if_the_segmenters_new_model_finds_other_numbers(node, pacs):
    send(node, study := pet_study(1), model="4")
    retry(node, study, model="4.0")
    assert len(of_kind(of_study(pacs.received, study), "sr")) == 1

    retry(node, study, model="8")
    first, second = of_kind(results := of_study(pacs.received, study), "sr")
    assert "r2" in second.SeriesDescription
    assert 0 < number(second, "TMTV") < number(first, "TMTV")
    assert len({result.SOPInstanceUID for result in results}) == len(results)


def test_a_resent_study_runs_again_only_if_its_method_has_changed(node, pacs):
    send(node, study := pet_study(2), model="4")
    queued = len(node.events("job queued"))
    send(node, study, model="8")
    assert len(node.events("job queued")) == queued

    node.sql("UPDATE jobs SET method_version = 0 WHERE study_id = ?", node.study(study)["id"])
    send(node, study, model="8")
    assert len(of_kind(of_study(pacs.received, study), "sr")) == 2


def test_a_segmenter_that_fails_on_a_late_ct_retracts_nothing(node, pacs):
    send(node, study := pet_study(3), model="4")
    report = of_study(pacs.received, study)
    send(node, pet_study(3, "CT"), model="broken")
    assert of_study(pacs.received, study) == report
    assert node.study(study)["state"] == "failed"
    assert "segmenter" in node.study(study)["reason"]

    retry(node, study, model="4")
    assert node.study(study)["state"] == "reported"
    added = of_study(pacs.received, study)[len(report) :]
    assert {page.SeriesInstanceUID for page in added} == {report[0].SeriesInstanceUID}
