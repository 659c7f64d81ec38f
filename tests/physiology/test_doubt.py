"""Disease that looks like an organ is counted or shown as doubtful, never set aside in silence."""

import numpy as np
import pytest
from scipy import ndimage

from dicom_node.demo.body import BLUR_MM, AvidOrgan
from inference.burden.segmentation import segment
from tests.lymphoma.scans import blob, host_in

WHOLE = np.s_[:]


@pytest.mark.parametrize(
    ("centre_mm", "radii_mm", "suv", "slices", "is_counted"),
    [
        pytest.param((615, 327, 323), (18, 18, 18), 8, WHOLE, True, id="node by a cold heart"),
        pytest.param((385, 370, 225), (30, 30, 30), 10, WHOLE, True, id="mass in a kidney"),
        pytest.param((370, 315, 298), (45, 7, 7), 9, WHOLE, False, id="aortocaval chain"),
        pytest.param((845, 315, 140), (20, 11, 11), 22, WHOLE, False, id="humerus"),
        pytest.param((500, 300, 250), (60, 75, 65), 5, WHOLE, False, id="infiltrated liver"),
        pytest.param((800, 305, 315), (40, 24, 22), 12, np.s_[:249], False, id="cut-off vertebra"),
        pytest.param((245, 315, 312), (28, 28, 28), 15, np.s_[69:], False, id="cut-off uterus"),
        pytest.param((-4, 320, 230), (10, 30, 30), 25, WHOLE, False, id="end of the field"),
    ],
)
def test_a_mimic_of_an_organ(testdata, centre_mm, radii_mm, suv, slices, is_counted):
    host = host_in(testdata("body-pet-sarcoma"))
    found, disease = with_disease(host, [(centre_mm, radii_mm, suv)], slices)
    doubtful = found.union(doubtful=True, counted=False)
    shown = found.lesions if is_counted else found.lesions | doubtful
    assert disease[shown.index].sum() > 0.85 * disease.sum() > 0


def test_a_necrotic_mass_in_front_of_a_cold_heart_is_doubtful(testdata):
    host, centre_mm = host_in(testdata("body-pet-sarcoma")), (590, 222, 400)
    layers = [(centre_mm, (42, 42, 42), 14), (centre_mm, (25, 25, 25), 1.5)]
    found, disease = with_disease(host, layers, WHOLE)
    shown = found.lesions | found.union(doubtful=True, counted=False)
    assert disease[shown.index].sum() > 0.85 * disease.sum() > 0


def with_disease(host, layers, slices):
    """The segmentation of the scan with a cold heart and these ellipsoids, and their avid part."""
    grid, added = host.pet.grid, np.zeros_like(host.pet.array)
    for centre_mm, radii_mm, suv in layers:
        added[blob(grid, centre_mm, radii_mm)] = suv
    added = ndimage.gaussian_filter(added, BLUR_MM / grid.spacing_mm)
    healthy = np.where(host.organs == AvidOrgan.HEART, np.float32(1.8), host.pet.array)
    pet = host.pet.with_array(np.maximum(healthy, added)).crop((slices, WHOLE, WHOLE))
    return segment(pet, 4, 3), added[slices] >= 4
