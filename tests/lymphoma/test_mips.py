import numpy as np
import pytest
from scipy import ndimage

from dicom_node.demo import body
from inference.burden.analysis import analyse
from inference.case import PET, Case
from inference.lymphoma.mips import projections
from inference.lymphoma.pipeline import extract
from inference.lymphoma.route import LymphomaSettings, Preprocessing
from tests.lymphoma.scans import healthy, patient, spheres


def views(pet, **how):
    analysis = analyse(Case("fdg", {PET: pet}), LymphomaSettings())
    lesions = analysis.burden.voxels
    return projections(analysis.pet, analysis.segmentation.anatomy, lesions, Preprocessing(**how))


@pytest.mark.parametrize("spacing", [(2, 2, 2), (5, 3, 3)])
def test_a_ball_lies_where_the_bundle_says(spacing):
    # 52 mm above, 20 mm in front of and 28 mm to the left of the middle of a 200 mm block
    middle = (np.array((120, 120, 200)) - spacing[::-1]) / 2
    pet = spheres((np.add(middle, (28, -20, 52)), 18, 60), spacing=spacing)

    def centre(view, **how):
        mip = views(pet, **how)[f"{view}_lesions"]
        assert mip.shape == (275, 200)
        assert mip.max() == how.get("mip_suv_cap", 40)
        return pytest.approx(ndimage.center_of_mass(mip), abs=0.3)

    assert centre("coronal") == (123.5, 106.5)
    assert centre("sagittal", mip_suv_cap=25) == (123.5, 94.5)
    assert centre("coronal", mip_padding="below", mip_coronal_left="left") == (11.5, 92.5)
    assert centre("sagittal", mip_top="feet", mip_sagittal_left="back") == (150.5, 104.5)


def test_the_brain_goes_and_the_bladder_stays():
    case, _ = patient()
    arrays = extract(case, LymphomaSettings()).arrays

    def row(up_mm):
        return round(
            11 + (239.5 - healthy(3).place((up_mm, 0, 0))[0]) * body.GRID.spacing_mm[0] / 4
        )

    assert arrays["coronal"][: row(290), 75:125].max() < 3
    assert arrays["coronal"][row(-300) :].max() > 10
    armpit = np.s_[row(170) : row(100), 120:]
    assert arrays["coronal"][armpit].max() == arrays["coronal_lesions"].max() > 10
    assert arrays["coronal_without_lesions"][armpit].max() < 3
