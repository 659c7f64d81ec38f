import numpy as np
import pytest

from inference.imaging.contours.proposal import propose_lesion
from inference.imaging.volume import Grid, Volume
from tests.imaging.drawings import dice
from tests.support.mr_lesions import dragged_box, ellipsoid, held_out

GRID = Grid.axial((20, 64, 64), (3, 1, 1))
BOX = np.s_[3:17, 10:54, 10:54]


@pytest.mark.parametrize("contrast", [300, -300])
def test_a_slanting_lesion_is_found_whether_it_is_bright_or_dark(contrast):
    z, y, x = np.indices(GRID.shape) - np.reshape((9.5, 31.5, 31.5), (3, 1, 1, 1))
    truth = (z / 6.5) ** 2 + ((x + y) / 38) ** 2 + ((x - y) / 18) ** 2 < 1
    values = 500 + contrast * truth + np.random.default_rng(0).normal(0, 40, GRID.shape)
    proposed = propose_lesion(Volume(values.astype(np.float32), GRID), BOX).array
    assert dice(proposed, truth) > 0.9 > dice(ellipsoid(GRID.shape, BOX, 0.85), truth) + 0.1
    assert proposed.sum() == proposed[BOX].sum()


@pytest.mark.parametrize("box", [BOX, np.s_[:, :, :], np.s_[4:5, 3:30, 50:99], np.s_[:1, :1, :1]])
def test_without_contrast_the_proposal_is_an_ellipsoid(box):
    proposed = propose_lesion(Volume(np.ones(GRID.shape, np.float32), GRID), box).array
    assert dice(proposed, ellipsoid(GRID.shape, box, 0.8)) > 0.95


def test_a_box_beyond_the_image_is_refused():
    with pytest.raises(ValueError, match="at least one voxel"):
        propose_lesion(Volume(np.ones(GRID.shape, np.float32), GRID), np.s_[30:40, :, :])


def test_real_lesions_are_proposed_better_than_by_an_ellipsoid(testdata):
    rng, scores = np.random.default_rng(1), []
    for image, mask in held_out(testdata("sarcoma-lesions")):
        box = dragged_box(mask, rng)
        rivals = propose_lesion(image, box).array, ellipsoid(mask.grid.shape, box, 0.85)
        scores.append([dice(one, mask.array) for one in rivals])
    ours, plain = np.median(scores, axis=0)
    assert ours >= 0.8 and ours > plain
