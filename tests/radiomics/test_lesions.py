import numpy as np
import pytest

from inference.case import Contour
from inference.errors import Decline
from inference.imaging.volume import Grid
from inference.radiomics.lesions import lesions_of
from tests.radiomics.shapes import GRID, ball, block

CORONAL = Grid(
    (16, 40, 40), np.array([[0, 0, 1.3, -25], [3, 0, 0, -22], [0, -1.3, 0, 25], [0, 0, 0, 1]])
)
GRIDS = {"t1": GRID, "t2": CORONAL}


def drawn(name, sequence, source, radius_mm, x_mm=0):
    return Contour(name, ball(radius_mm, (x_mm, 0, 0), GRIDS[sequence]), sequence, source=source)


def places(*contours):
    return {
        lesion.name: {sequence: drawing.position for sequence, drawing in lesion.drawings.items()}
        for lesion in lesions_of(contours)
    }


def test_drawings_match_by_place_and_not_by_name():
    assert places(
        drawn("1", "t1", "a", 7, -12),
        drawn("2", "t1", "a", 7, 12),
        drawn("1", "t2", "b", 7, 11),
        drawn("2", "t2", "b", 7, -11),
    ) == {"2": {"t1": 0, "t2": 3}, "1": {"t1": 1, "t2": 2}}


def test_nested_contours_of_one_object_stay_apart():
    assert places(
        drawn("Mass", "t1", "a", 10),
        drawn("Oedema", "t1", "a", 12),
        drawn("Oedema", "t2", "b", 13),
        drawn("Mass", "t2", "b", 11.5),
    ) == {"Mass": {"t1": 0, "t2": 3}, "Oedema": {"t1": 1, "t2": 2}}


def test_a_newer_drawing_supersedes_only_its_own_lesion_and_sequence():
    assert places(
        drawn("Left", "t1", "a", 7, 12),
        drawn("Right", "t1", "a", 7, -12),
        drawn("Left", "t2", "b", 7, 12),
        drawn("Left", "t1", "c", 4, 12),
    ) == {"Left": {"t2": 2, "t1": 3}, "Right": {"t1": 1}}


def test_one_object_may_hold_a_lesion_on_each_sequence():
    assert places(drawn("A", "t1", "a", 9), drawn("B", "t2", "a", 9)) == {"B": {"t1": 0, "t2": 1}}


def test_namesakes_in_different_places_are_told_apart():
    found = places(drawn("Lesion", "t1", "a", 6, -12), drawn("Lesion", "t1", "b", 6, 12))
    assert found == {"Lesion": {"t1": 0}, "Lesion (2)": {"t1": 1}}


def test_a_drawing_is_carried_by_geometry():
    (lesion,) = lesions_of([drawn("Lesion", "t1", "a", 12, 7)])
    carried = lesion.mask_on("t2", CORONAL).array
    assert carried.sum() * CORONAL.voxel_ml == pytest.approx(4 / 3 * np.pi * 1.2**3, rel=0.05)
    assert CORONAL.to_patient(np.argwhere(carried)).mean(0) == pytest.approx([7, 0, 0], abs=0.5)


@pytest.mark.parametrize(("slices", "share"), [(np.s_[:10], "50%"), (np.s_[:2], "0%")])
def test_a_series_that_misses_part_of_the_lesion_gives_a_reason(slices, share):
    (lesion,) = lesions_of([drawn("Lesion", "t1", "a", 10)])
    with pytest.raises(Decline, match=f"covers {share}"):
        lesion.mask_on("t2", GRID.crop((slices, np.s_[:], np.s_[:])))


def test_no_lesion_and_too_many_are_declined():
    with pytest.raises(Decline, match="No lesion"):
        lesions_of([])
    with pytest.raises(Decline, match="More than 32"):
        lesions_of([Contour(str(i), block((0, 0, i)), "t1") for i in range(33)])
