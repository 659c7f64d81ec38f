from copy import deepcopy
from io import BytesIO

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

from dicom_node.demo.protocols import dataset
from inference.dicom.roi import ContourFacts, Roi
from inference.imaging.contours.masks import Target, read_rois
from inference.imaging.nifti import read_nifti
from inference.imaging.volume import Grid, Volume
from tests.imaging.phantom import (
    GRID,
    change,
    encode,
    folder_files,
    image_of,
    lesion,
    load,
    phantom,
    rotated,
    study,
)

FORMS = ["RTSTRUCT", "SEG"]


def outcomes(contour, slices):
    """Return what comes of each ROI of a contour object on these slices."""
    image = image_of(slices)
    return list(read_rois(encode(contour), [Target(image.series.headers, image.volume.grid)]))


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def ball(grid, radius_mm, centre=(0, 5, 112)):
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    return Volume(np.linalg.norm(points - centre, axis=-1) < radius_mm, grid)


def nested_rings(grid):
    """Return a mask with an island in a hole, and a far-off piece beyond empty slices."""
    mask = np.zeros(grid.shape, bool)
    mask[1:3, 5:25, 4:28] = True
    mask[1:3, 8:22, 8:24] = False
    mask[2, 12:15, 12:17] = mask[7, :3, -2:] = True
    return Volume(mask, grid)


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


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_type_of_segmentation_in_reversed_order(kind):
    odd = Grid.axial((9, 35, 33), (3, 2, 2.5))  # Its binary frames do not end on a byte.
    slices = study(phantom(odd))
    masks = [nested_rings(odd).array & ~lesion(odd).array, lesion(odd).array]
    stacked = np.stack(masks, axis=-1)
    segments = [
        hd.seg.SegmentDescription(n, f"Lesion {n}", codes.SCT.Tissue, codes.SCT.Mass, "MANUAL")
        for n in (1, 2)
    ]
    pixels = np.where(stacked, 0.6, 0.4) if kind == "FRACTIONAL" else stacked
    uids = hd.UID(), 2, hd.UID(), 1
    seg = hd.seg.Segmentation(slices[::-1], pixels[::-1], kind, segments, *uids, *"abcd")
    found = outcomes(seg, slices)
    assert [one.roi.name for one in found] == ["Lesion 1", "Lesion 2"]
    for outcome, mask in zip(found, masks, strict=True):
        assert np.array_equal(outcome.mask.array, mask)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (None, "no contour"),
        ({"ContourData": [0, 0, 106, 5, 5, 106]}, "enclose nothing"),
        ({"ContourData": [0, 0, 106], "ContourGeometricType": "POINT"}, "enclose nothing"),
        ({"ContourData": [0, 0, 500, 9, 0, 500, 9, 9, 500]}, "covers no voxel"),
        ({"ContourData": [0, 0, 106, 5]}, "damaged"),
        ({"ContourData": [0, 0, 100, 9, 0, 109, 9, 9, 100, 0, 9, 109]}, "parallel planes"),
    ],
)
def test_each_roi_has_its_own_outcome(values, reason):
    *slices, contour = study(masks=[lesion(), lesion()])
    contour.ROIContourSequence[0].ContourSequence = [dataset(values)] if values else []
    bad, good = outcomes(contour, slices)
    assert bad.mask is None and reason in bad.reason
    assert np.array_equal(good.mask.array, lesion().array)


def test_a_repeated_polygon_does_not_cancel_itself():
    *slices, contour = study(masks=[lesion()])
    polygons = contour.ROIContourSequence[0].ContourSequence
    polygons.append(deepcopy(polygons[0]))
    assert np.array_equal(outcomes(contour, slices)[0].mask.array, lesion().array)


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_contour_data_over_64_kb_is_read_from_un():
    *slices, contour = study(masks=[lesion()])
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    circle = np.column_stack([20.3 * np.cos(angles), 5 + 20.3 * np.sin(angles), 112 + 0 * angles])
    polygon = dataset({"ContourData": circle.round(4).ravel().tolist()})
    contour.ROIContourSequence[0].ContourSequence = [polygon]
    data = encode(contour, uid.ExplicitVRLittleEndian)
    written = pydicom.dcmread(BytesIO(data)).ROIContourSequence[0].ContourSequence[0]
    assert written.get_item("ContourData").VR == "UN"
    mask = outcomes(data, slices)[0].mask.array
    assert np.array_equal(mask[4], ball(GRID, 20.3).array[4]) and mask.sum() == mask[4].sum()


def lesions(*rois, names=()):
    """Return the names of the lesions among ROIs, each given as (name, kind, code, automatic)."""
    facts = ContourFacts(tuple(Roi(n, *roi) for n, roi in enumerate(rois, 1)), (), (), "")
    return [roi.name for roi in facts.lesions(names)]


@pytest.mark.parametrize(
    "roi",
    [
        *zip(["GTV", "GTVp", "gtv_n2", "GTV-1", "GTV 1+2", "PET-GTV", "Tumour", "Läsion 3"]),
        *zip(["Liver lesion", "Vertebral body metastasis", "Counted lesions", "TMTV"]),
        *zip(["Tumeur", "Lesión", "Lesão", "Laesion", "Métastase", "Raumforderung", "Glioma"]),
        *zip(["Опухоль", "肿瘤1", "종양", "Tumor without edema", "Tumor incl. necrosis", "Masse"]),
        ("GTV_Mass", "ORGAN"),
        ("Left neck", "GTV"),
        ("Segment_2", "Neoplasm, Primary"),
        ("A", "", "M-01100"),
    ],
)
def test_lesions(roi):
    assert lesions(roi, ("Body", "EXTERNAL")) == [roi[0]]


@pytest.mark.parametrize(
    "roi",
    [
        *zip(["BODY", "External", "Liver", "Parotid_L", "LN_Neck_II", "Tumor bed", "Lungs-GTV"]),
        *zip(["Brain minus GTV", "GTV+5mm", "Peritumoral", "Non-tumor", "Liver reference"]),
        *zip(["Tumor-free marrow", "Liver minus tumor", "Liver_noGTV", "Esophagus-GTV"]),
        *zip(["Tumor + edema", "Tumor with oedema", "Œdème tumoral", "Tumornekrose", "Masseter"]),
        ("GTV_Edema", "GTV"),
        ("Ödem", "GTV"),
        ("PTV_tumor", "GTV"),
        ("Tumour", "CTV"),
        ("ITV", ""),
        ("Liver", "GTV"),
        ("ROI 1", "EXTERNAL"),
        ("ROI 1", "ORGAN"),
        ("Segment 1", "Kidney"),
        ("Segment 1", "Edema"),
        ("Segment 1", "Tissue", "", True),
        ("Set aside as physiological", "Lesion"),
        ("Doubtful lesions", "Lesion"),
    ],
)
def test_what_is_never_a_lesion_even_alone(roi):
    assert lesions(roi) == []


def test_an_unnamed_segment_counts_only_alone():
    assert lesions(("Segment_1", "Tissue")) == ["Segment_1"]
    assert lesions(("", "")) == [""]
    assert lesions(("Segment_1",), ("Segment_2",)) == []
    assert lesions(("Segment_1",), ("GTV",)) == ["GTV"]


def test_a_site_adds_names_but_not_margins():
    rois = zip(["Herd 1", "herd [2]", "Herd PTV", "Liver"])
    assert lesions(*rois, names=["HERD ?", "Herd [2]", "Herd P*"]) == ["Herd 1", "herd [2]"]


def test_a_pet_lesion_that_reaches_beyond_the_image_fails_a_check():
    *slices, contour = study(masks=[lesion()])
    kept = [one for one in slices if one.ImagePositionPatient[2] > 107]
    case = load({"pet": change(kept, NumberOfSlices=len(kept))}, [contour])
    assert case.contours[0].mask.array.sum() == lesion().array.sum() * 2 / 3
    assert [check.detail for check in case.checks if not check.passed] == [
        '33% of "Lesion 1" lies beyond the image, and is not measured.'
    ]
