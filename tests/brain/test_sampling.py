import numpy as np
import pytest
from scipy import linalg, ndimage

from inference.brain import warp
from inference.brain.motion import small_motion
from inference.brain.sampling import smoothed
from inference.imaging.volume import Grid, Volume


def test_the_small_motion_of_a_twist_is_a_rotation():
    twist = np.cross(np.eye(3), [0.1, -0.05, 0.08])
    turn = small_motion(twist)
    np.testing.assert_allclose(turn @ turn.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(turn, linalg.expm(twist), atol=1e-3)


def test_smoothing_is_scipys_and_stays_in_place():
    volume = Volume(np.zeros((21, 30, 41), np.float32), Grid.axial((21, 30, 41), (3, 2, 1)))
    volume.array[10, 14, 20] = 1
    expected = ndimage.gaussian_filter(volume.array, 8 / 2.3548 / volume.grid.spacing_mm)
    np.testing.assert_allclose(smoothed(volume, 8).array, expected, atol=2e-6)
    coarse = smoothed(volume, 8, 4)
    assert coarse.grid.spacing_mm == pytest.approx([3, 4, 4])
    centre = coarse.grid.to_patient(ndimage.center_of_mass(coarse.array))
    assert centre == pytest.approx([20, 28, 30], abs=0.01)


def test_warps_normal_matrix_is_the_plain_sum():
    rng = np.random.default_rng(0)
    grid = Grid.axial((7, 8, 9), (20, 20, 20), (-80, -70, -60))
    gradients, coefficients = rng.normal(size=(3, 504)), rng.normal(size=warp.SHAPE)
    change = (gradients * warp.displacement_mm(coefficients, grid)).sum(axis=0)
    found = warp.normal_matrix(gradients, grid) @ coefficients.ravel()
    assert found @ coefficients.ravel() == pytest.approx(change @ change, rel=1e-4)
    np.testing.assert_allclose(found, warp.project(gradients * change, grid), atol=0.1)
