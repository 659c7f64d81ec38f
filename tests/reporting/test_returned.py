"""Our own SEG starts nothing when it comes back, under whatever UIDs. An edited one is input."""

import copy
import json
import tarfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import pack_bits

from dicom_node.demo.bundles import phantom
from dicom_node.demo.pacs import Pacs
from dicom_node.demo.writer import to_dicom
from inference.case import PET
from inference.dicom.authorship import Authorship
from inference.dicom.header import read_header
from inference.figures import Role
from inference.findings import Segment
from inference.loading.load import load_case
from inference.pipeline import all_routes
from inference.routing.manifest import ContourObject, Manifest
from inference.routing.requests import Requests
from inference.routing.router import route_study
from inference.routing.settings import RoutingSettings
from tests.reporting.samples import blob, build, findings_on, only, read
from tests.support.harness import Node, run
from tests.support.studies import number, of_kind, pet_study


def encoded(dataset):
    file = BytesIO()
    pydicom.dcmwrite(file, dataset, enforce_file_format=True)
    return file.getvalue()


def renewed(seg):
    """Return a copy with new UIDs, as a PACS's "modify study" gives it."""
    seg = copy.deepcopy(seg)
    seg.SeriesInstanceUID = uid.generate_uid()
    seg.SOPInstanceUID = seg.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    return seg


def segment_numbers(seg):
    frames = seg.PerFrameFunctionalGroupsSequence
    return np.array([f.SegmentIdentificationSequence[0].ReferencedSegmentNumber for f in frames])


def keep_frames(seg, indices):
    seg.PixelData = pack_bits(seg.pixel_array[indices])
    frames = seg.PerFrameFunctionalGroupsSequence
    seg.PerFrameFunctionalGroupsSequence = [frames[index] for index in indices]
    seg.NumberOfFrames = len(indices)


def unchanged(seg):
    pass


def implicit_vr(seg):
    list(seg.iterall())
    seg.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian


def deflated(seg):
    seg.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian


def frames_reversed(seg):
    keep_frames(seg, list(reversed(range(seg.NumberOfFrames))))


def anonymised(seg):
    seg.PatientID, seg.PatientName, seg.PatientWeight = "other", "Other^Name", 50
    seg.StudyInstanceUID = seg.FrameOfReferenceUID = uid.generate_uid()
    seg.Manufacturer = seg.ManufacturerModelName = "An archive"
    del seg.ContributingEquipmentSequence, seg.SeriesDescription


def voxel_added(seg):
    frames = seg.pixel_array.copy()
    frames[0, -1, -1] = 1
    seg.PixelData = pack_bits(frames)


def voxel_erased(seg):
    frames = seg.pixel_array.copy()
    frames.flat[np.flatnonzero(frames)[0]] = 0
    seg.PixelData = pack_bits(frames)


def segment_renamed(seg):
    seg.SegmentSequence[1].SegmentLabel = "Lesion 9"


def labels_swapped(seg):
    first, second = seg.SegmentSequence[:2]
    first.SegmentLabel, second.SegmentLabel = second.SegmentLabel, first.SegmentLabel


def segment_deleted(seg):
    keep_frames(seg, np.flatnonzero(segment_numbers(seg) < len(seg.SegmentSequence)).tolist())
    del seg.SegmentSequence[-1]


def description_deleted(seg):
    del seg.SegmentSequence[-1]


def frame_moved(seg):
    seg.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence[0].ImagePositionPatient[0] += 20


RE_ENCODINGS = [unchanged, implicit_vr, deflated, frames_reversed]
EDITS = [
    *(voxel_added, voxel_erased, frame_moved),
    *(segment_renamed, labels_swapped, segment_deleted, description_deleted),
]


@pytest.fixture(scope="module")
def ours():
    other = blob().with_array(np.roll(blob().array, 4, axis=0))
    segments = (Segment("Läsion 1", Role.LESION, blob()), Segment("Bladder", Role.OTHER, other))
    return read(only(build(findings_on(segments=segments)), "seg"))


@pytest.mark.parametrize("change", [*RE_ENCODINGS, anonymised, *EDITS])
def test_only_an_edit_makes_our_seg_a_readers(ours, change):
    change(seg := renewed(ours))
    expected = Authorship.READER if change in EDITS else Authorship.OURS
    assert read_header(encoded(seg)).authorship is expected


def test_our_seg_with_damaged_pixels_is_left_for_the_job_to_refuse(ours):
    seg = renewed(ours)
    seg.PixelData = seg.PixelData[:20]
    assert read_header(encoded(seg)).authorship is Authorship.READER


@pytest.mark.parametrize("change", [*RE_ENCODINGS, *EDITS])
@pytest.mark.parametrize("correction", [1, 1 / 1.3])
def test_only_an_edit_makes_a_seg_of_the_first_release_a_readers(change, correction):
    """Release 0.1.0 made the SEG from the stored PET. A new weight outweighs a tiny erasure."""
    with tarfile.open(Path(__file__).parent / "stored" / "seg-0.1.0.tar.xz") as archive:
        *images, seg = (pydicom.dcmread(archive.extractfile(f)) for f in archive if f.isfile())
    for image in images:
        image.PatientWeight = round(image.PatientWeight * correction)
    change(seg := renewed(seg))
    files = {dataset.SOPInstanceUID: encoded(dataset) for dataset in (*images, seg)}
    *slices, contour = files
    manifest = Manifest("fdg", slices[0], {PET: tuple(slices)}, (ContourObject(contour, False),))

    case, _ = load_case(manifest, files.__getitem__)

    assert bool(case.contours) == (change in EDITS and (change != voxel_erased or correction == 1))


def weighing(study, weight_kg):
    for image in study:
        image.PatientWeight = weight_kg
    return study


def test_analyze_follows_a_corrected_weight_and_not_our_earlier_seg(testdata, tmp_path):
    def analyze(name, datasets):
        (folder := tmp_path / name).mkdir()
        for place, dataset in enumerate(datasets):
            dataset.save_as(folder / f"{place}.dcm")
        assert run("analyze", folder, "--out", folder / "out").returncode == 0
        (report,) = json.loads((folder / "out" / "findings.json").read_text())
        return report, pydicom.dcmread(next((folder / "out").glob("*-seg-1.dcm")))

    study = [pydicom.dcmread(path) for path in (testdata("body-pet-sarcoma") / "PT").iterdir()]
    wrong, seg = analyze("wrong", weighing(study, 100))
    right, _ = analyze("right", [*weighing(study, 71), renewed(seg)])
    assert wrong["measurements"]["tmtv_ml"] > 100
    assert right["measurements"]["tmtv_ml"] == pytest.approx(62.9, abs=0.05)
    assert "mask" not in right["conclusions"]


def test_serve_follows_a_corrected_weight_and_not_our_earlier_seg(tmp_path):
    study = pet_study(1)
    weight_kg = study[0].PatientWeight
    with Pacs() as pacs, Node(tmp_path, pacs.port, routing={"quiet_s": 0.3, "gap_s": 1}) as node:

        def answer(datasets):
            pacs.received.clear()
            node.send(datasets)
            node.settle()
            return list(pacs.received)

        right = answer(study)
        wrong = answer(weighing(study, 1.4 * weight_kg))
        (seg,) = of_kind(wrong, "seg")
        corrected = answer([*weighing(study, weight_kg), renewed(seg)])
        first, second, third = (
            number(of_kind(results, "sr")[0], "TMTV") for results in (right, wrong, corrected)
        )
        assert third == first < second

        queued = len(node.events("job queued"))
        assert answer([renewed(seg)]) == []
        assert len(node.events("job queued")) == queued
        labels_swapped(seg)  # It keeps its UID and its pixels.
        assert of_kind(answer([seg]), "sr")


@pytest.mark.parametrize("algorithm", ["MANUAL", "SEMIAUTOMATIC", "AUTOMATIC"])
def test_an_mr_lesion_keeps_the_algorithm_type_that_its_sender_gave(algorithm):
    *images, rtstruct = to_dicom(phantom("mr", 1), 1)
    rtstruct.StructureSetROISequence[0].ROIGenerationAlgorithm = algorithm
    files = {dataset.SOPInstanceUID: encoded(dataset) for dataset in (*images, rtstruct)}
    headers = [read_header(data) for data in files.values()]
    decisions = route_study(headers, Requests(), RoutingSettings(), None)
    (manifest,) = (decision.manifest for decision in decisions if decision.manifest)
    case, _ = load_case(manifest, files.__getitem__)
    route = all_routes()["mr"]
    assert route.run(case, route.settings(), ())[0].segments[0].algorithm.type == algorithm
