import numpy as np
import pytest

from inference.burden.diameters import diameters
from inference.imaging.volume import Grid, Volume
from inference.imaging.voxels import Voxels


@pytest.mark.parametrize("degrees", [0, 30, 45, 100])
def test_a_turned_ellipsoid_is_measured_to_within_a_voxel(degrees):
    grid = Grid.axial((40, 50, 40), (3, 2, 2.5))
    up, back, left = (np.indices(grid.shape).T * grid.spacing_mm - (60.4, 50.3, 49.1)).T
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along, across = cos * left + sin * back, cos * back - sin * left
    inside = (along / 35) ** 2 + (across / 15) ** 2 + (up / 45) ** 2 <= 1
    found = diameters(Voxels.of_mask(Volume(inside, grid), grid))
    measured = found.long_axis_mm, found.short_axis_mm, found.length_mm
    assert measured == pytest.approx((70, 30, 90), abs=3)
    assert found.longest_mm == found.length_mm


def test_one_voxel_has_its_own_size():
    found = diameters(Voxels(np.array([7]), Grid.axial((3, 3, 3), (3, 2, 4))))
    assert (found.long_axis_mm, found.short_axis_mm, found.length_mm) == pytest.approx((4, 2, 3))
