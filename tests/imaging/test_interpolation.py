import numpy as np
import pytest

from inference.imaging.contours.interpolation import fill_outlines, interpolate_slices
from inference.imaging.volume import Grid
from tests.imaging.drawings import ball, dice
from tests.support.mr_lesions import held_out, outlined_on

FINE = Grid.axial((21, 60, 50), (2, 0.8, 1), (-25, -19, 92))


def test_a_ball_is_rebuilt_from_every_third_slice():
    whole = ball(FINE, 18.5)
    sparse = whole.array & (np.arange(21) % 3 == 1)[:, None, None]
    filled = interpolate_slices(whole.with_array(sparse)).array
    assert np.array_equal(filled[1::3], whole.array[1::3])
    assert filled.sum() * FINE.voxel_ml == pytest.approx(4 / 3 * np.pi * 1.85**3, rel=0.03)
    assert dice(filled, whole.array) > 0.97


def test_outlines_that_do_not_overlap_are_joined_by_a_slanting_tube():
    square = np.array([(0, 0), (0, 5), (5, 5), (5, 0)]) + 1.5
    drawn = fill_outlines({2: [square], 8: [square + np.array([18, 12])]}, FINE).whole()
    expected = np.zeros(FINE.shape, bool)
    for step in range(7):
        expected[2 + step, 2 + 3 * step : 7 + 3 * step, 2 + 2 * step : 7 + 2 * step] = True
    assert np.array_equal(interpolate_slices(drawn).array, expected)


@pytest.mark.parametrize("slices", [[], [10], [9, 10]])
def test_nothing_is_added_beyond_the_drawn_slices(slices):
    whole = ball(FINE, 18.5)
    drawn = whole.with_array(whole.array & np.isin(np.arange(21), slices)[:, None, None])
    assert np.array_equal(interpolate_slices(drawn).array, drawn.array)


def test_real_lesions_from_every_fourth_slice(testdata):
    for _, mask in held_out(testdata("sarcoma-lesions"))[::3]:
        filled = interpolate_slices(outlined_on(mask, step=4)).array
        assert filled.sum() == pytest.approx(mask.array.sum(), rel=0.05)
        assert dice(filled, mask.array) > 0.93
