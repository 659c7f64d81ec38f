import pytest
from pydicom import uid

from inference.case import TimeFrame
from inference.dicom.series import Completeness, SeriesKind, describe
from inference.imaging.volume import Grid
from tests.imaging.phantom import (
    change,
    enhanced,
    folder_files,
    headers,
    lesion,
    phantom,
    renewed,
    series_of,
    study,
)

CORONAL = [1, 0, 0, 0, 0, -1]


def dynamic():
    return study(frames=[TimeFrame(phantom(), 90 + 5 * n, 5) for n in range(3)])


def test_a_first_part_with_no_gap_is_incomplete_by_its_count():
    slices = study(phantom(Grid.axial((90, 12, 24), (3, 4, 4))))
    first_part = series_of(slices[:60])
    assert first_part.completeness is Completeness.GAP
    assert "30 slices are missing" in first_part.reason
    assert series_of(slices).completeness is Completeness.COMPLETE


def test_an_incomplete_series_has_one_code_however_many_slices_have_come():
    slices = study()
    for some in (slices[:1], slices[:5], slices[::2], slices[:2] + slices[7:], dynamic()[:13]):
        assert series_of(some).code == "incomplete_series"


def test_only_number_of_slices_is_a_count():
    slices = change(study(key="ct")[:6], ImagesInAcquisition=6)
    assert series_of(slices).completeness is Completeness.NO_COUNT
    assert series_of(change(study(), NumberOfSlices=4)).completeness is Completeness.NO_COUNT


def test_time_slices_count_only_in_a_dynamic_series():
    assert series_of(change(study(), NumberOfTimeSlices=6)).completeness is Completeness.COMPLETE
    assert "18 of 27" in series_of(dynamic()[:18]).reason
    whole = series_of(dynamic())
    assert (whole.completeness, whole.acquisition, len(whole.used)) == ("complete", "dynamic", 3)


def test_a_dynamic_series_with_no_count_has_a_gap_where_one_frame_lacks_a_slice():
    slices = change(dynamic(), NumberOfSlices=None)
    assert "gap at z = 112.0 mm" in series_of(slices[:4] + slices[5:]).reason


def test_gates_are_told_from_time_frames():
    slices = change(dynamic(), SeriesType=["GATED", "IMAGE"], NumberOfTimeSlots=3)
    assert series_of(slices).acquisition == "gated"


def test_frames_and_concatenations_are_counts():
    slices = study()
    assert series_of([enhanced(slices)]).completeness is Completeness.COMPLETE
    parts = [enhanced(slices[:5]), enhanced(slices[5:])]
    change(parts, ConcatenationUID="1.2.3", InConcatenationTotalNumber=2)
    assert "1 of 2" in series_of(parts[:1]).reason
    assert series_of(parts).completeness is Completeness.COMPLETE


@pytest.mark.parametrize("key", ["pet", "ct"])
def test_a_missing_slice_is_named(key):
    slices = study(key=key)
    series = series_of(slices[:4] + slices[5:])
    assert series.completeness is Completeness.GAP
    assert "1 slice is missing" in series.reason
    assert "between z = 109.0 mm and z = 115.0 mm" in series.reason


def test_a_repeated_slice_does_not_stand_in_for_the_last():
    slices = study()
    assert series_of(slices[:-1] + renewed(slices[:1])).completeness is Completeness.GAP


def test_spacing_may_wobble_but_not_change():
    slices = study(key="ct")
    for one, z in zip(slices, [0, 3.19, 6.48, 9.75, 13.04, 16.23, 19.5, 22.79, 26], strict=True):
        one.ImagePositionPatient[2] = z
    assert series_of(slices).grid.spacing_mm[0] == pytest.approx(3.25)
    slices[-1].ImagePositionPatient[2] = 24
    assert "unevenly spaced" in series_of(slices).reason


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "a localizer"),
        ({"ImageOrientationPatient": CORONAL}, "another size or orientation"),
        ({"InstanceNumber": 99}, "a repeated position"),
    ],
)
def test_a_stray_image_is_left_out_with_a_note(values, note):
    slices = study()
    series = series_of(renewed(slices[3:4], **values) + slices)
    assert series.completeness is Completeness.COMPLETE
    assert [one.header.sop_uid for one in series.used[0].slices] == [
        one.SOPInstanceUID for one in slices
    ]
    assert note in series.notes[0]


@pytest.mark.parametrize(
    "sop_class", [uid.ComprehensiveSRStorage, uid.MediaStorageDirectoryStorage]
)
def test_other_objects_under_the_series_uid_are_passed_over(sop_class):
    *slices, contour = study(masks=[lesion()])
    contour.SeriesInstanceUID = slices[0].SeriesInstanceUID
    found = describe(headers([*renewed(slices[:1], SOPClassUID=sop_class), contour, *slices]))
    assert {one.kind: len(one.headers) for one in found} == {
        SeriesKind.IMAGE: 9,
        SeriesKind.CONTOUR: 1,
    }
    assert {one.completeness for one in found} == {Completeness.COMPLETE}


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("PatientID", "another"),
        ("PatientName", "Corrected^Name"),
        ("PatientWeight", 81),
        ("RadionuclideTotalDose", 2e8),
        ("FrameOfReferenceUID", "1.2.3"),
        ("ImagePositionPatient", None),
    ],
)
def test_slices_that_disagree_are_inconsistent(keyword, value):
    slices = study()
    change(slices[-1:], **{keyword: value})
    series = series_of(slices)
    assert series.completeness is Completeness.INCONSISTENT
    assert keyword in series.reason and str(value) not in series.reason


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "Secondary Capture"),
        ({"PhotometricInterpretation": "RGB"}, "screenshot"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MIP"]}, "MIP"),
        ({"SeriesType": ["STATIC", "REPROJECTION"]}, "MIP"),
        ({"SeriesDescription": "PET_MIP_Range"}, "MIP"),
        ({"RadionuclideHalfLife": 574_300, "Radiopharmaceutical": "PSMA"}, "SPECT (Lu-177)"),
    ],
)
def test_what_is_not_input_says_why(values, reason):
    series = series_of(change(study(), **values))
    assert series.kind is SeriesKind.OTHER and reason in series.reason


@pytest.mark.parametrize(
    ("values", "corrected"),
    [
        ({}, True),
        ({"CorrectedImage": None}, True),
        ({"SeriesDescription": "Cardiac CTAC nonTOF"}, True),
        ({"Units": "PROPCNTS"}, False),
        ({"CorrectedImage": ["DECY", "NORM"]}, False),
        ({"SeriesDescription": "WB_NAC"}, False),
        ({"SeriesDescription": "PET Uncorrected"}, False),
    ],
)
def test_attenuation_correction(values, corrected):
    assert series_of(change(study(), **values)).corrected is corrected


def test_a_real_nac_series_lists_attn_and_is_still_uncorrected(testdata):
    folder = testdata("chest-pet-ct-lung")
    assert not series_of(folder_files(folder / "PT_NAC")).corrected
    corrected = series_of(folder_files(folder / "PT"))
    assert (corrected.corrected, corrected.tracer, corrected.completeness) == (
        True,
        "fdg",
        "complete",
    )
    assert series_of(folder_files(folder / "SCOUT")).kind is SeriesKind.OTHER
