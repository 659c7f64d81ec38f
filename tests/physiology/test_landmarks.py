"""Landmarks are compared with the places at which the phantom's organs were drawn."""

import numpy as np
import pytest

from dicom_node.demo import body
from inference.case import PET
from inference.imaging.volume import Grid, Volume
from inference.physiology.anatomy import examine
from tests.lymphoma.scans import healthy, patient, spheres


def point_lps(place):
    return body.GRID.to_patient(healthy(3).place(place))


@pytest.fixture(scope="module")
def found():
    return examine(patient()[0].volumes[PET], 4, 3)


def test_the_dome_and_the_livers_sphere(found):
    assert found.dome_lps[2] == pytest.approx(point_lps((0, 0, 0))[2], abs=18)
    index = np.rint(body.GRID.to_index(found.liver_lps)).astype(int)
    assert (healthy(3).hu[tuple(slice(i - 2, i + 3) for i in index)] == 58).all()


@pytest.mark.parametrize(("organ", "hu"), [("liver", 58), ("spleen", 48), ("lungs", -800)])
def test_an_organs_mask_lies_on_it(found, organ, hu):
    mask, truth = found.organs[organ].on(body.GRID).array, healthy(3).hu == hu
    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.5


@pytest.mark.parametrize(
    ("low", "high", "missing"),
    [(-480, 330, ()), (-480, 150, ("neck",)), (-220, 330, ("pelvis",)), (-480, -60, ("neck",))],
)
def test_parts_that_were_not_scanned(low, high, missing):
    first, last = (int(healthy(3).place((up, 0, 0))[0]) for up in (low, high))
    pet = patient()[0].volumes[PET].crop(np.s_[first:last, :, :])
    assert examine(pet, 4, 3).missing_parts == missing


def test_a_tank_has_no_landmarks():
    found = examine(spheres(((60, 60, 100), 15, 9)), 4, 3)
    assert (found.dome_lps, found.liver_lps, found.missing_parts) == (None, None, None)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 40, 40), (3, 2, 50)])
@pytest.mark.parametrize("suv", [0, -1, 9])
def test_a_sliver_or_an_empty_image_is_examined(shape, suv):
    pet = Volume(np.full(shape, suv, np.float32), Grid.axial(shape, (3, 4, 4)))
    assert examine(pet, 4, 3).missing_parts is None
