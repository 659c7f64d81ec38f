from dataclasses import replace

import numpy as np
import pytest

from inference.case import PET, PetFacts
from inference.imaging.volume import Grid, Volume
from tests.lymphoma.scans import failed, patient, report, with_pet


@pytest.mark.parametrize(
    ("leg_slices", "percent", "passes"),
    [(0, 70, True), (0, 90, False), (150, 90, True), (150, 110, False)],
)
def test_a_scan_to_the_feet_may_hold_all_of_the_dose(leg_slices, percent, passes):
    case, _ = patient()
    trunk = case.volumes[PET]
    suv = np.pad(trunk.array, ((leg_slices, 0), (0, 0), (0, 0)), mode="edge")
    weight_kg = suv.sum() * trunk.grid.voxel_ml / 1000 / (percent / 100)
    case = with_pet(case, Volume(suv, Grid(suv.shape, trunk.grid.affine)))
    findings = report(replace(case, pet=PetFacts(weight_kg=float(weight_kg), uptake_min=60)))
    assert ("Activity" not in failed(findings)) == passes
