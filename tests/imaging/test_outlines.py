from contextlib import suppress

import numpy as np
import pydicom
import pytest

from dicom_node.demo.protocols import dataset
from inference.dicom.header import read_header
from inference.errors import Decline
from inference.imaging.contours.masks import read_rois
from inference.imaging.contours.target import Target
from inference.imaging.volume import Grid
from inference.loading.files import case_from_files
from inference.routing.settings import RoutingSettings
from tests.imaging.annotations import Graphic, presentation_state, region_report, traced
from tests.imaging.drawings import ball, dice, outcomes
from tests.imaging.phantom import GRID, encode, image_of, lesion, load, phantom, rotated, study

OBLIQUE = rotated(GRID, 25, -40, 15)
BLOCK = lesion().array  # On slices 2 to 4
RULER = Graphic(3, [(2, 30), (12, 30)])
ROUNDS = 60
WRITERS = {
    "GSPS": presentation_state,
    "SCOORD": region_report,
    "SCOORD3D": lambda images, graphics: region_report(images, graphics, in_patient=True),
}


@pytest.fixture
def slices():
    return study(phantom(), "t1")


def square(index, corner=(4, 4), side=6, label=None):
    points = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * side + corner
    return Graphic(index, points, label=label)


@pytest.mark.parametrize("writer", WRITERS)
def test_the_slices_between_outlines_are_filled_in(writer):
    slices = study(phantom(OBLIQUE), "t1")
    (found,) = outcomes(WRITERS[writer](slices, traced(BLOCK, [2, 4])), slices)
    assert np.array_equal(found.mask.array, BLOCK) and not found.doubts
    assert found.method == "outlined on 2 of its 3 slices, and interpolated on the others"


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("is_flipped", [False, True])
def test_display_units_follow_the_area_rotation_and_flip(slices, quarter_turns, is_flipped):
    shown = np.rot90(BLOCK[:, 3:23, 10:34], -quarter_turns, axes=(1, 2))
    shown = shown[:, :, ::-1] if is_flipped else shown
    fractions = [
        one._replace(points=one.points / shown.shape[:0:-1]) for one in traced(shown, [2, 4])
    ]
    state = presentation_state(slices, fractions, "DISPLAY")
    state.ImageRotation, state.ImageHorizontalFlip = 90 * quarter_turns, "NY"[is_flipped]
    area = state.DisplayedAreaSelectionSequence[0]
    area.DisplayedAreaTopLeftHandCorner, area.DisplayedAreaBottomRightHandCorner = [11, 4], [34, 23]
    assert np.array_equal(outcomes(state, slices)[0].mask.array, BLOCK)


@pytest.mark.parametrize("kind", ["CIRCLE", "ELLIPSE", "INTERPOLATED"])
def test_round_marks_are_round_in_millimetres(kind):
    grid = Grid.axial((15, 60, 50), (2, 0.8, 1), (-25, -19, 98))
    slices, truth, graphics = study(phantom(grid), "t1"), ball(grid, 13), []
    centre = grid.to_index((0, 5, 112))[:0:-1] + 0.5
    directions = {
        "CIRCLE": [(0, 0), (0, 1)],
        "ELLIPSE": [(-1, 0), (1, 0), (0, -1), (0, 1)],
        "INTERPOLATED": [(np.cos(a), np.sin(a)) for a in np.arange(7) % 6 * np.pi / 3],
    }[kind]
    for index in range(1, 14, 2):
        radius_mm = np.sqrt(13**2 - (2 * index - 14) ** 2)
        graphics.append(Graphic(index, centre + np.divide(directions, (1, 0.8)) * radius_mm, kind))
    (found,) = outcomes(presentation_state(slices, graphics), slices)
    assert dice(found.mask.array, truth.array) > 0.98


@pytest.mark.parametrize(
    "graphic", [RULER, square(3), Graphic(3, [(5, 10), (15, 10), (10, 7), (10, 13)], "ELLIPSE")]
)
@pytest.mark.parametrize("writer", ["GSPS", "SCOORD"])
def test_a_lone_mark_is_declined(slices, writer, graphic):
    with pytest.raises(Decline, match="single slice, does not give a lesion's volume"):
        load({"t1": slices}, [WRITERS[writer](slices, [graphic])], "mr", None)


def test_a_ruler_is_passed_over_only_within_a_lesion(slices):
    outlines, within = traced(BLOCK, [2, 4]), Graphic(3, [(18, 8), (24, 8)])
    assert len(outcomes(presentation_state(slices, [*outlines, within]), slices)) == 1
    found, other = outcomes(presentation_state(slices, [*outlines, RULER]), slices)
    assert np.array_equal(found.mask.array, BLOCK) and "ruler" in other.reason


@pytest.mark.parametrize(
    ("graphics", "expected"),
    [
        (
            [square(k, at) for k in (1, 3) for at in [(4, 4), (20, 20)]],
            {"Outlined lesion 1": 108, "Outlined lesion 2": 108},
        ),
        (
            [square(k, side=2) for k in (0, 1, 7, 8)],
            {"Outlined lesion 1": 8, "Outlined lesion 2": 8},
        ),
        ([square(1, label="Tumour"), square(3)], {"Tumour": 108}),
        ([square(k, label=f"Lesion {k}") for k in (1, 3)], {"Lesion 1": 108}),
        (
            [square(k, label=f"Lesion {k // 3}") for k in range(1, 5)],
            {"Lesion 0": 72, "Lesion 1": 72},
        ),
        ([square(1), square(3), square(1, side=20, label="Oedema")], {"Outlined lesion": 108}),
        ([square(1), square(3), square(3, (5, 5), 2)], {"Outlined lesion": 108}),
    ],
)
@pytest.mark.parametrize("writer", ["GSPS", "SCOORD"])
def test_outlines_are_gathered_by_place_and_label(slices, writer, graphics, expected):
    found = outcomes(WRITERS[writer](slices, graphics), slices)
    assert {one.roi.name: one.mask.array.sum() for one in found} == expected


@pytest.mark.parametrize(
    ("graphics", "doubt"),
    [
        ([square(0), square(4)], "only 2 of its 5 slices"),
        ([square(k, side=12) for k in (0, 1, 2, 7, 8)], "may be two lesions"),
        ([square(1), square(2, (6, 6), 2), square(3)], "far smaller"),
    ],
)
def test_sparse_or_odd_outlines_are_doubted(slices, graphics, doubt):
    (found,) = outcomes(presentation_state(slices, graphics), slices)
    assert doubt in found.doubts[0]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda one: one.pop("ReferencedImageSequence"), "every slice"),
        (lambda one: one.GraphicObjectSequence[0].GraphicData.pop(), "damaged"),
        (
            lambda one: one.ReferencedImageSequence[0].update(
                dataset({"ReferencedSOPInstanceUID": "1.2"})
            ),
            "no slice",
        ),
    ],
)
@pytest.mark.parametrize(("units", "scale"), [("PIXEL", 1), ("DISPLAY", (34, 36))])
def test_an_outline_that_cannot_be_placed_is_reported(slices, fault, reason, units, scale):
    graphics = [Graphic(index, square(index).points / scale) for index in (1, 2, 3)]
    state = presentation_state(slices, graphics, units)
    fault(state.GraphicAnnotationSequence[-1])
    found, other = outcomes(state, slices)
    assert found.mask.array.sum() == 72 and reason in other.reason


def test_states_of_one_image_each_make_one_lesion(slices):
    graphics = [square(1, side=12), square(1), square(3)]
    states = [presentation_state(slices, [one], number=n) for n, one in enumerate(graphics)]
    case = load({"t1": slices}, states, "mr", None)
    assert [contour.mask.array.sum() for contour in case.contours] == [108]
    assert all(check.passed for check in case.checks)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_damaged_object_gives_masks_or_a_reason(slices, writer):
    image = image_of(slices)
    targets = [Target(image.series.headers, image.volume.grid)]
    sound = encode(WRITERS[writer](slices, [square(1), square(3)]))
    rng, masks = np.random.default_rng(0), 0
    for _ in range(ROUNDS):
        data = np.frombuffer(sound, np.uint8).copy()
        data[rng.integers(len(data) // 3, len(data), 3)] = rng.integers(0, 256, 3)
        with suppress(Decline):
            masks += sum(bool(one.mask) for one in read_rois(data.tobytes(), targets))
    assert 0 < masks < ROUNDS


def test_points_alone_are_no_contour(slices):
    assert not read_header(
        encode(region_report(slices, [Graphic(3, [(5, 5)], "POINT")]))
    ).is_contour


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.filterwarnings("ignore:The string")
def test_a_real_lesion_outlined_on_every_other_slice(testdata, tmp_path, first):
    folder = testdata("mr-sarcoma") / "MR_T1"
    whole = case_from_files([folder], "mr", None, RoutingSettings()).contours[0].mask
    images = [
        pydicom.dcmread(path, stop_before_pixels=True) for path in (folder / "image").iterdir()
    ]
    images.sort(key=lambda image: whole.grid.to_index(image.ImagePositionPatient)[0])
    drawn = np.flatnonzero(whole.array.any(axis=(1, 2)))[first::2]
    presentation_state(images, traced(whole.array, drawn)).save_as(tmp_path / "state.dcm")
    case = case_from_files([folder / "image", tmp_path], "mr", None, RoutingSettings())
    (contour,) = case.contours
    assert contour.mask.array.sum() == pytest.approx(whole.array.sum(), rel=0.08)
    assert all(check.passed for check in case.checks)
