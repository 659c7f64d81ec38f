"""The painter on which the network is fitted and scored."""

import numpy as np
import pytest

from inference.physiology.labels import UptakeSource
from tests.support.painting.anatomy import Split, organ_map_files, read_organ_map, read_tumours
from tests.support.painting.lesions import PaintedLesion
from tests.support.painting.patients import Build, PaintedPatients, paint_scan
from tests.support.painting.scanner import Scanner


@pytest.fixture
def root(testdata):
    testdata("sarcoma-lesions")
    return testdata("organ-maps").parent


def test_each_patient_is_in_one_split(root):
    patients = [{path.name.split("-")[0] for path in organ_map_files(root, x)} for x in Split]
    assert sum(map(len, patients)) == len(set().union(*patients)) == 856
    assert sum(len(read_tumours(root, split)) for split in Split) == 41


def test_a_seed_and_a_number_fix_a_scan(root):
    first, again = (PaintedPatients(root, Split.FITTING, 0).scan(1, voxel_mm=8) for _ in range(2))
    assert np.array_equal(first.pet.array, again.pet.array)


def test_a_lesion_has_the_volume_that_was_asked_for(root):
    anatomy = read_organ_map(organ_map_files(root, Split.FITTING)[0])
    scanner = Scanner(np.full(3, 4.0), fwhm_mm=5, noise=0.05, overshoot=0, field_mm=700)
    lesion = PaintedLesion("liver", side=1, volume_ml=80, suv=9, seed=0)
    scan = paint_scan(anatomy, [lesion], Build(np.ones(3), 15), scanner, np.random.default_rng(0))
    assert scan.true_lesions().volume_ml == pytest.approx(80, rel=0.4)
    assert np.median(scan.ct.array[scan.sources == UptakeSource.LESION]) == 40
