from itertools import permutations

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats
from skimage.exposure import equalize_adapthist

from dicom_node.demo import mr
from inference.imaging.volume import Grid, Volume
from inference.radiomics.features.clahe import equalised
from inference.radiomics.features.preprocess import as_acquired
from inference.radiomics.route import RadiomicsSettings
from tests.radiomics.shapes import noise

# The row and column directions of DICOM's usual Image Orientation (Patient)
PLANES = {
    "axial": ((1, 0, 0), (0, 1, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "sagittal": ((0, 1, 0), (0, 0, -1)),
}


@pytest.mark.parametrize("plane", PLANES)
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_any_storage_order_comes_back_as_dicom_has_it(plane, order):
    along_row, down = np.array(PLANES[plane])
    affine = np.eye(4)
    affine[:3, :3] = np.transpose([4 * np.cross(along_row, down), down, along_row])
    acquired = noise(Grid((3, 4, 5), affine))
    array = acquired.array.transpose(order)
    stored = Volume(array, Grid(array.shape, affine[:, [*order, 3]])).crop(np.s_[::-1, :, ::-1])

    restored = as_acquired(stored)

    assert np.array_equal(restored.array, acquired.array)
    assert restored.grid.matches(acquired.grid)


def test_clahe_without_a_limit_ranks_the_pixels():
    tile = np.random.default_rng(0).gamma(3, size=(1, 40, 40))
    result = equalised(np.tile(tile, (1, 8, 8)), clip=256)
    ranks = stats.rankdata(tile).reshape(tile.shape) / tile.size
    assert np.abs(result / 256 - np.tile(ranks, (1, 8, 8))).max() < 0.01


def test_clahe_agrees_with_scikit_image():
    plane = mr.case("spine-mr", 0).volumes["t1"].array[5].repeat(4, 0).repeat(4, 1)
    theirs = equalize_adapthist(plane / plane.max(), clip_limit=2 / 256)
    ours = equalised(plane[None], clip=2)[0] / 256
    # scikit-image keeps redistributing what it clipped; OpenCV and we do so once.
    assert np.abs(ours - theirs).mean() < np.abs(plane / plane.max() - theirs).mean() / 2


def test_clahe_does_not_depend_on_the_scanners_scale():
    image = noise().array.round()
    assert equalised(image * 4 + 16, 2) == pytest.approx(equalised(image, 2), abs=1e-3)


def test_a_sites_change_keeps_the_routes_other_defaults():
    settings = RadiomicsSettings(sinonasal={"bin_count": 64})
    assert settings.sinonasal.clahe == ("t1", "t2")
    assert settings.sinonasal.resegment_range == (0, 0.995)
    assert RadiomicsSettings(**settings.pinned()) == settings


@pytest.mark.parametrize(
    "wrong",
    [
        {"resegment_range": (1, 0)},
        {"bins_from_range": True},
        {"clahe": ["T3"]},
        {"bin_count": 9999},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        RadiomicsSettings(mr=wrong)
