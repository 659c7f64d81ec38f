from io import BytesIO

import numpy as np
import pydicom
import pytest

from inference.imaging.contours.masks import read_rois
from inference.imaging.contours.target import Target
from inference.imaging.nifti import read_nifti
from inference.imaging.volume import Grid
from tests.imaging.drawings import ball, dice, nested_rings, outcomes
from tests.imaging.phantom import (
    GRID,
    change,
    encode,
    folder_files,
    image_of,
    lesion,
    load,
    phantom,
    renewed,
    rotated,
    study,
)

FORMS = ["RTSTRUCT", "SEG"]


@pytest.mark.parametrize("name", ["STS_002", "STS_003", "STS_008"])
def test_real_structure_sets_match_ibsi(testdata, name):
    folder = testdata("mr-contours") / name
    case = load({"t1": folder_files(folder / "image")}, folder_files(folder / "mask"), "mr", None)
    (contour,) = case.contours
    expected = read_nifti(folder / "MR_T1_mask.nii.gz").on(contour.mask.grid)
    assert dice(contour.mask.array, expected.array > 0.5) >= 0.999


def test_the_real_tumour_is_a_lesion_and_its_oedema_is_not(testdata):
    folder = testdata("body-pet-sarcoma")
    case = load({"pet": folder_files(folder / "PT")}, folder_files(folder / "RTSTRUCT"))
    (contour,) = case.contours
    assert contour.name == "GTV_Mass" and not case.checks
    assert case.volumes["pet"].array[contour.mask.array].max() == pytest.approx(7.91, abs=0.005)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("degrees", [(0, 0, 0), (25, -40, 15), (0, 180, 0)])
@pytest.mark.parametrize("references_resolve", [True, False])
def test_holes_islands_and_omitted_slices(form, degrees, references_resolve):
    grid = rotated(GRID, *degrees)
    *slices, contour = study(phantom(grid), "t1", [nested_rings(grid)], form)
    if not references_resolve:
        change(slices, SeriesInstanceUID="1.2.3")
    (outcome,) = outcomes(contour, slices)
    assert np.array_equal(outcome.mask.array, nested_rings(grid).array)


@pytest.mark.parametrize("form", FORMS)
def test_contours_follow_wobbling_slices(form):
    *slices, contour = study(masks=[nested_rings(GRID)], form=form)
    for one, error_mm in zip(slices, [0, 0.1, -0.1, 0, 0.2, 0.1, 0, -0.2, 0], strict=True):
        one.ImagePositionPatient[2] += error_mm
    assert np.array_equal(outcomes(contour, slices)[0].mask.array, nested_rings(GRID).array)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 0, 30), (1, 0, 0), (90, 0, 0), (30, 20, 10)])
def test_a_contour_drawn_on_a_finer_series_is_placed_by_geometry(form, degrees):
    fine = rotated(Grid.axial((31, 64, 64), (1, 0.5, 0.5)), *degrees)
    fine.affine[:3, 3] += (0, 5, 112) - fine.to_patient((15.2, 32, 32))
    *_, contour = study(phantom(fine), "ct", [ball(fine, 11.4)], form)
    slices = change(study(), FrameOfReferenceUID=contour.FrameOfReferenceUID)
    assert dice(outcomes(contour, slices)[0].mask.array, ball(GRID, 11.4).array) > 0.97


@pytest.mark.parametrize("form", FORMS)
def test_a_contour_drawn_on_thick_slices_fills_thin_ones(form):
    thin = Grid.axial((27, 36, 34), (1, 2, 2.5), (-40, -30, 99))
    *_, contour = study(masks=[nested_rings(GRID)], form=form)
    slices = change(study(phantom(thin)), FrameOfReferenceUID=contour.FrameOfReferenceUID)
    expected = nested_rings(GRID).array.repeat(3, axis=0)
    assert np.array_equal(outcomes(contour, slices)[0].mask.array, expected)


def test_a_pet_lesion_that_reaches_beyond_the_image_fails_a_check():
    *slices, contour = study(masks=[lesion()])
    kept = [one for one in slices if one.ImagePositionPatient[2] > 107]
    case = load({"pet": change(kept, NumberOfSlices=len(kept))}, [contour])
    assert case.contours[0].mask.array.sum() == lesion().array.sum() * 2 / 3
    assert [check.detail for check in case.checks if not check.passed] == [
        '33% of "Lesion 1" lies beyond the image, and is not measured.'
    ]


def test_doubts_and_skipped_slices_fail_a_check():
    *slices, contour = study(masks=[lesion()])
    contour.ROIContourSequence[0].ContourSequence[1].ContourGeometricType = "OPEN_NONPLANAR"
    case = load({"pet": slices}, [contour])
    assert case.contours[0].mask.array.sum() == lesion().array.sum() * 2 / 3
    dropped, skipped = (check.detail for check in case.checks if not check.passed)
    assert "open lines (1)" in dropped and "skips slices" in skipped


def test_the_real_tumour_keeps_its_interpolated_contours(testdata):
    folder = testdata("body-pet-sarcoma")
    image = image_of(folder_files(folder / "PT"))
    targets = [Target(image.series.headers, image.volume.grid)]
    (data,) = folder_files(folder / "RTSTRUCT")
    edited = pydicom.dcmread(BytesIO(data))
    with pytest.warns(UserWarning, match="length"):
        for item in edited.ROIContourSequence[0].ContourSequence[1:-1:2]:
            item.ContourGeometricType = "INTERPOLATED_PLANAR"
    drawn, interpolated = (
        next(read_rois(one, targets))
        for one in (data, encode(edited, edited.file_meta.TransferSyntaxUID))
    )
    assert np.array_equal(interpolated.mask.array, drawn.mask.array) and not interpolated.doubts


def two_slabs(form):
    """Return a series of 9 slices and 11 at another angle, with a contour object on each."""
    other = rotated(Grid.axial((11, 36, 34), (3, 2, 2.5), (-40, -30, 160)), 12, 0, 0)
    *small, in_small = study(phantom(), "t1", [lesion()], form)
    *large, in_large = study(phantom(other), "t1", [nested_rings(other)], form)
    shared = {
        key: small[0][key].value
        for key in (
            "PatientID",
            "PatientName",
            "StudyInstanceUID",
            "AccessionNumber",
            "FrameOfReferenceUID",
        )
    }
    large = renewed(large, SeriesInstanceUID=small[0].SeriesInstanceUID, **shared)
    (in_large,) = renewed([in_large], **shared)
    for roi in in_large.get("StructureSetROISequence", ()):
        roi.ReferencedFrameOfReferenceUID = small[0].FrameOfReferenceUID
    return [*small, *large], in_small, in_large


@pytest.mark.parametrize("form", FORMS)
def test_the_slab_that_holds_the_lesion_is_measured(form):
    slices, in_small, _ = two_slabs(form)
    case = load({"t1": slices}, [in_small], "mr", None)
    assert case.volumes["t1"].grid.matches(GRID) and all(check.passed for check in case.checks)
    assert np.array_equal(case.contours[0].mask.array, lesion().array)


@pytest.mark.parametrize("form", FORMS)
def test_a_lesion_in_a_second_slab_fails_a_check_that_names_the_angles(form):
    slices, *contours = two_slabs(form)
    case = load({"t1": slices}, contours, "mr", None)
    (failed,) = (check.detail for check in case.checks if not check.passed)
    assert len(case.contours) == 1 and "several angles" in failed
