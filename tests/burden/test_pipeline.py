"""The route `pet`, and a reader's round trip through real SEG objects and the command line."""

import json
import sys

import highdicom as hd
import numpy as np
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

from dicom_node.cli import main
from inference.burden.pipeline import run
from inference.burden.settings import BurdenSettings
from inference.case import PET, Case, Contour
from inference.errors import Decline
from tests.burden.test_segmenter import THRESHOLDER
from tests.lymphoma.scans import ball, numbers, spheres
from tests.support.studies import pet_study, with_tracer

SCAN = spheres(((60, 60, 50), 25, 30), ((60, 60, 150), 14, 9))


def test_only_a_readers_regions_are_measured():
    region = ball(SCAN.grid, (60, 60, 150), 20)
    case = Case("pet", {PET: SCAN}, (Contour("GTV", SCAN.with_array(region), PET),), "psma")
    (findings,) = run(case, BurdenSettings(), ())
    found = numbers(findings)
    assert found["tmtv_ml"] == pytest.approx(region.sum() * 0.064)
    assert found["tmtv_41_percent_ml"] == pytest.approx((SCAN.array == 9).sum() * 0.064)
    assert found["suv_max"] == 9
    assert [focus.name for focus in findings.foci] == ["Lesion 1"]
    assert not findings.checks


def test_a_segmenters_regions_are_measured():
    settings = BurdenSettings(segmenter=(sys.executable, "-c", THRESHOLDER, "{pet}", "{output}"))
    (findings,) = run(Case("pet", {PET: SCAN}), settings, ())
    assert numbers(findings)["tmtv_ml"] == pytest.approx((SCAN.array > 2).sum() * 0.064)


def test_without_regions_there_is_no_number():
    with pytest.raises(Decline, match="no region"):
        run(Case("pet", {PET: SCAN}), BurdenSettings(), ())


@pytest.fixture
def analyze(tmp_path_factory, monkeypatch):
    """Run `analyze` on some datasets, and return the report and the SEG."""
    monkeypatch.setattr("dicom_node.runtime.logs.set_up", lambda: None)

    def run_command(datasets, *options):
        given, out = tmp_path_factory.mktemp("in"), tmp_path_factory.mktemp("out")
        for number, dataset in enumerate(datasets):
            dataset.save_as(given / f"{number}.dcm", enforce_file_format=True)
        monkeypatch.setattr("sys.argv", ["", "analyze", str(given), "--out", str(out), *options])
        with pytest.raises(SystemExit, match="0"):
            main()
        (report,) = json.loads((out / "findings.json").read_text())
        return report, hd.seg.segread(next(out.glob("*-seg-1.dcm")))

    return run_command


def masks_of(seg, study):
    pixels = seg.get_pixels_by_source_instance(
        [image.SOPInstanceUID for image in study], assert_missing_frames_are_empty=True
    )
    return {one.SegmentLabel: pixels[..., n] for n, one in enumerate(seg.SegmentSequence)}


def saved_by_a_viewer(masks, study):
    tissue = codes.SCT.Tissue
    descriptions = [
        hd.seg.SegmentDescription(number, label, tissue, tissue, "MANUAL")
        for number, label in enumerate(masks, 1)
    ]
    pixels = np.stack(list(masks.values()), axis=-1).astype(np.uint8)
    series_uid, sop_uid = uid.generate_uid(), uid.generate_uid()
    return hd.seg.Segmentation(
        study, pixels, "BINARY", descriptions, series_uid, 9, sop_uid, 1, "V", "V", "1", "1"
    )


def test_edits_of_our_seg_come_back_through_dicom(analyze):
    study = pet_study(1)
    first, seg = analyze(study)
    ours = masks_of(seg, study)
    volumes = {focus["name"]: focus["measurements"]["volume_ml"] for focus in first["foci"]}
    tmtv_ml, bladder = first["measurements"]["tmtv_ml"], "Not counted: bladder"
    uncounted = {name: mask for name, mask in ours.items() if name.startswith("Not")}
    renamed = {"Segment 20" if name == bladder else name: mask for name, mask in ours.items()}
    assert list(ours) == list(volumes)
    for masks, expected_ml in [
        (ours | {"Lesion 1": 0 * ours["Lesion 1"]}, tmtv_ml - volumes["Lesion 1"]),
        (uncounted, 0),
        (renamed, tmtv_ml + volumes[bladder]),
        ({"Avid part": ours[bladder]}, tmtv_ml + volumes[bladder]),
    ]:
        report, _ = analyze([*study, saved_by_a_viewer(masks, study)])
        assert report["measurements"]["tmtv_ml"] == pytest.approx(expected_ml)
        assert all(check["label"] != "Contour" for check in report["checks"])


def test_a_psma_scan_is_measured_on_request(analyze):
    study = with_tracer(pet_study(1), "PSMA-1007")
    mask = np.zeros((len(study), study[0].Rows, study[0].Columns), bool)
    mask[30:33, 30:34, 30:35] = True
    report, _ = analyze([*study, saved_by_a_viewer({"Tumour": mask}, study)], "--route", "pet")
    assert report["route"] == "pet"
    assert report["measurements"]["tmtv_ml"] == pytest.approx(60 * 16.8 * 8.4**2 / 1000)
    assert "psma" in " ".join(report["provenance"]).lower()
