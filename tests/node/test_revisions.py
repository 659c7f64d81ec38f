"""One input, one result: what makes a new revision, and what does not."""

import copy
import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
from pydicom.pixels import pack_bits
from pydicom.uid import ImplicitVRLittleEndian, RLELossless, generate_uid

from dicom_node.demo import body, brain
from dicom_node.demo.writer import to_dicom
from dicom_node.ledger import jobs
from dicom_node.ledger.database import Ledger
from dicom_node.scheduling.requests import replace_requests
from inference.case import PET
from inference.routing import Requests
from tests.support.harness import wait_until
from tests.support.studies import number, of_kind, of_study, pet_study, series, text, with_tracer


@pytest.fixture
def reported(node, pacs, request):
    """A study of the test's own that has its first report, and a way to see its results."""
    seed = zlib.crc32(request.node.name.encode())
    study = pet_study(seed)
    node.send(study)
    node.settle()

    def results():
        node.settle()
        return of_study(pacs.received, study)

    assert of_kind(results(), "sr")
    results.seed = seed
    return study, results


def routes(node, study):
    rows = node.sql("SELECT route FROM revisions WHERE study_id = ?", node.study(study)["id"])
    return [row["route"] for row in rows]


def test_the_same_pixels_in_another_encoding_make_nothing_new(node, reported):
    study, results = reported
    before = len(results())
    for place, dataset in enumerate(study):
        if place % 2:
            dataset.compress(RLELossless, generate_instance_uid=False)
        else:
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        dataset.private_block(0x0033, "AN ARCHIVE", create=True).add_new(1, "LO", "forwarded")
    node.send(study)
    assert len(results()) == before


def test_our_own_results_start_no_job_at_any_title(node, reported):
    study, results = reported
    queued = len(node.events("job queued"))
    node.send(results(), called="LYMPHOMA")
    node.settle()
    assert len(node.events("job queued")) == queued
    assert routes(node, study) == ["fdg"]


def test_a_corrected_weight_supersedes_and_can_be_undone(node, reported):
    study, results = reported
    weight = study[0].PatientWeight
    for factor in (1.25, 1):
        for dataset in study:
            dataset.PatientWeight = round(weight * factor, 4)
        node.send(study)
        node.settle()
    first, second, third = of_kind(results(), "sr")
    assert number(second, "SUV") == pytest.approx(1.25 * number(first, "SUV"), rel=1e-3)
    assert number(third, "SUV") == number(first, "SUV")
    assert len({result.SOPInstanceUID for result in results()}) == len(results())
    predecessor = third.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert predecessor.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == second.SOPInstanceUID


def test_a_late_ct_adds_only_the_fused_capture(node, reported):
    study, results = reported
    before = results()
    node.send(pet_study(results.seed, "CT"))
    (added,) = results()[len(before) :]
    assert added.SeriesInstanceUID == of_kind(before, "capture")[0].SeriesInstanceUID
    assert routes(node, study) == ["fdg"]
    node.send(pet_study(results.seed, "CT"))
    assert len(results()) == len(before) + 1


def test_a_request_replaces_the_automatic_route_and_persists(node, reported):
    study, results = reported
    node.send(study, called="LYMPHOMA")
    node.settle()
    node.send(study)
    assert any("lymphoma" in name and "r2" in name for name in series(results()).values())
    assert routes(node, study) == ["fdg", "lymphoma"]


def test_late_clinical_variables_make_a_revision(node, reported):
    study, results = reported
    node.send(study[:1], called="LYMPHOMA")
    node.settle()
    (node.folder / "clinical.csv").write_text(
        f"Accession;Stage;ECOG;LDH raised;Extranodal sites\n{study[0].AccessionNumber};IV;2;yes;3\n"
    )
    wait_until(lambda: len(routes(node, study)) == 3)
    assert json.loads(node.study(study)["clinical"])["stage"] == 4
    assert len(of_kind(results(), "sr")) == 3


def undo_the_request(node, prior):
    ledger, study_id = Ledger(node.data_dir), node.study(prior)["id"]
    with ledger.transaction():
        replace_requests(ledger, study_id, Requests(), "test")
        jobs.run_again(ledger, study_id, "test")


def give_it_to_another_patient(node, prior):
    for dataset in prior:
        dataset.PatientID = "SOMEBODY-ELSE"
    node.send(prior)


@pytest.mark.parametrize("correct", [undo_the_request, give_it_to_another_patient])
def test_an_earlier_scan_withdraws_the_prognosis_until_it_is_corrected(node, reported, correct):
    study, results = reported
    node.send(study[:1], called="LYMPHOMA")
    assert "earlier" not in text(of_kind(results(), "sr")[-1])
    prior = pet_study(results.seed + 1000)
    for dataset in prior:
        dataset.PatientID, dataset.StudyDate = study[0].PatientID, "19990101"
    node.send(prior, called="LYMPHOMA")
    assert "earlier" in text(of_kind(results(), "sr")[-1])
    assert routes(node, prior) == ["lymphoma"]

    correct(node, prior)
    assert "earlier" not in text(of_kind(results(), "sr")[-1])


def test_an_edited_seg_revises_and_an_unedited_copy_does_not(node, reported):
    _, results = reported
    (ours,) = of_kind(results(), "seg")
    resaved = copy.deepcopy(ours)
    resaved.SOPInstanceUID = resaved.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    resaved.ManufacturerModelName = "A viewer"
    node.send([resaved])
    assert len(of_kind(results(), "sr")) == 1

    edited = copy.deepcopy(ours)  # Under the same UID
    frames = edited.pixel_array.copy()
    lesion_count = sum(one.SegmentLabel.startswith("Lesion") for one in edited.SegmentSequence)
    is_counted = [
        group.SegmentIdentificationSequence[0].ReferencedSegmentNumber <= lesion_count
        for group in edited.PerFrameFunctionalGroupsSequence
    ]
    frames[np.flatnonzero(is_counted)[::2]] = 0
    edited.PixelData = pack_bits(frames)
    node.send([edited])
    measures = edited.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    voxel_ml = np.prod([*measures.PixelSpacing, measures.SpacingBetweenSlices]) / 1000
    _, revised = of_kind(results(), "sr")
    assert number(revised, "TMTV") == pytest.approx(frames[is_counted].sum() * voxel_ml, rel=1e-3)

    node.send(results()[-2:])
    assert len(of_kind(results(), "sr")) == 2

    frames[is_counted] = 0
    edited.PixelData = pack_bits(frames)
    node.send([edited])
    assert number(of_kind(results(), "sr")[2], "TMTV") == 0


def test_an_association_for_each_image(node, pacs):
    study = pet_study(1)
    for dataset in study:
        node.send([dataset])
    node.settle()
    assert len(of_kind(of_study(pacs.received, study), "sr")) == 1


def test_two_patients_under_one_series_give_no_number(node, pacs):
    study = pet_study(2)
    for dataset in study[::2]:
        dataset.PatientID = "SOMEBODY-ELSE"
    node.send(study)
    node.settle()
    assert not of_kind(of_study(pacs.received, study), "sr")


def test_a_corrected_patient_supersedes(node, reported):
    study, results = reported
    for dataset in study:
        dataset.PatientID = "THE-RIGHT-ONE"
    node.send(study)
    first, second = of_kind(results(), "sr")
    assert (second.PatientID, second.SeriesDescription) == (
        "THE-RIGHT-ONE",
        "AI fdg SR r2 supersedes",
    )
    predecessor = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert predecessor.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_a_corrected_tracer_retracts_the_report_once_and_can_be_undone(node, reported):
    study, results = reported
    before, psma = len(results()), with_tracer(study, "PSMA-1007")
    for _ in range(2):
        node.send(psma)
        wait_until(lambda: len(results()) > before)
        (retraction,) = results()[before:]
    assert retraction.SeriesDescription == "AI fdg DECLINED r2 supersedes"
    reason = node.study(study)["reason"]
    assert "withdrawn" in reason
    assert "PSMA" in reason

    node.send(study)
    first, third = of_kind(results(), "sr")
    assert "r3" in third.SeriesDescription
    assert number(third, "TMTV") == number(first, "TMTV")


def test_a_decline_for_a_gap_does_not_stand_once_the_wrong_anatomy_is_known(node, pacs):
    case = body.case("lymphoma", 1)
    trunk = case.volumes[PET].crop((slice(80, 130), slice(None), slice(None)))
    study = with_tracer(to_dicom(replace(case, volumes={PET: trunk}), 3), "florbetaben")
    node.send(study[:9] + study[10:])
    wait_until(lambda: of_study(pacs.received, study))
    node.send(study[9:10])
    node.settle()
    assert list(series(of_study(pacs.received, study)).values()) == [
        "AI amyloid DECLINED",
        "AI amyloid DECLINED r2 supersedes",
    ]
    assert "no whole brain" in node.study(study)["reason"]


def test_pauses_in_a_transfer_send_one_decline(node, pacs):
    study = pet_study(4)
    for end in (10, 20, 30):
        node.send(study[end - 10 : end])
        node.wait_for_state(study, "declined")
        node.settle()
    node.send(study[30:])
    node.settle()
    first, *rest = series(of_study(pacs.received, study)).values()
    assert first == "AI fdg DECLINED"
    assert rest and all("r2 supersedes" in name and "DECLINED" not in name for name in rest)


@pytest.fixture(scope="module")
def amyloid_case():
    return brain.case("amyloid", 1)


@pytest.mark.parametrize("corrected_in", ["the header", "the request"])
def test_a_corrected_tracer_supersedes_the_other_routes_decline(
    node, pacs, amyloid_case, corrected_in
):
    study = to_dicom(amyloid_case, len(corrected_in))
    if corrected_in == "the header":
        mistaken, titles = with_tracer(study, "FDG"), ["DICOMNODE", "DICOMNODE"]
        for dataset in mistaken:
            del dataset.PatientWeight
    else:
        mistaken = study = with_tracer(study, "")
        titles = ["FDG", "FLORBETABEN"]
    for datasets, title in zip((mistaken, study), titles, strict=True):
        node.send(datasets, called=title)
        node.settle()
    first, *rest = series(of_study(pacs.received, study)).values()
    assert first == "AI fdg DECLINED"
    assert rest and all("amyloid" in name and "r2 supersedes" in name for name in rest)
    assert node.study(study)["state"] == "reported"


def test_a_report_whose_tracer_is_corrected_is_retracted_beside_the_new_one(
    node, pacs, amyloid_case
):
    study = to_dicom(amyloid_case, 5)
    mistaken = pet_study(5)
    for wrong, right in zip(mistaken, study, strict=False):
        for keyword in ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
            setattr(wrong, keyword, right.get(keyword))
    for datasets in (mistaken, study):
        node.send(datasets)
        node.settle()
    names = {result.SeriesDescription for result in of_study(pacs.received, study)}
    assert {"AI fdg SR", "AI fdg DECLINED r2 supersedes", "AI amyloid SR"} <= names
    assert node.study(study)["state"] == "reported"
