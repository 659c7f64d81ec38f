from dataclasses import replace

import numpy as np
import pytest

from benchmarks import amyloid_simulation as simulation
from dicom_node.demo.writer import to_dicom
from inference.amyloid.atlas import MNI
from inference.amyloid.regions import built_in_regions
from inference.case import PET, PetFacts
from inference.errors import Decline, WrongAnatomy
from inference.files import case_from_files
from inference.imaging.nifti import read_nifti
from inference.routing import RoutingSettings
from tests.amyloid.scans import case_of, numbers, run, status, true_suvr


@pytest.fixture
def folder(testdata):
    return testdata("amyloid")


@pytest.fixture
def native(folder):
    return read_nifti(folder / "fbp_291467.nii.gz").reoriented()


def masks(folder, reference="WhlCbl"):
    return {
        "cortex_mask": folder / "voi" / "voi_ctx_2mm.nii.gz",
        "cerebellum_mask": folder / "voi" / f"voi_{reference}_2mm.nii.gz",
    }


def test_native_scan_through_dicom_has_gaains_suvr(native, tmp_path):
    case = case_of(native.with_array(native.array / 7000), "florbetapir")
    facts = PetFacts(weight_kg=70, dose_mbq=365, uptake_min=50, duration_min=10)
    for number, image in enumerate(to_dicom(replace(case, pet=facts), 0)):
        image.save_as(tmp_path / f"{number}.dcm", enforce_file_format=True)
    findings = run(case_from_files([tmp_path], "amyloid", None, RoutingSettings()))
    assert status(findings) == "positive"
    assert numbers(findings)["suvr"] == pytest.approx(1.36, rel=0.025)
    assert numbers(findings)["centiloid"] == pytest.approx(55.9, abs=5)


def test_standard_masks_agree(native, folder):
    findings = run(case_of(native, "florbetapir", 50), **masks(folder))
    assert numbers(findings)["suvr"] == pytest.approx(1.36, rel=0.025)


@pytest.mark.parametrize("reference", ["WhlCblBrnStm", "CerebGry", "Pons"])
def test_other_references_are_refused(native, folder, reference):
    with pytest.raises(Decline, match="not the standard cerebellum mask"):
        run(case_of(native), **masks(folder, reference))


def test_built_in_regions_stand_for_the_standard_ones(folder):
    regions = built_in_regions()
    for path, ours, least in zip(
        masks(folder).values(), (regions.cortex, regions.cerebellum), (0.8, 0.94), strict=True
    ):
        theirs = read_nifti(path).on(MNI).array > 0.5
        assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > least
    for average in simulation.known_trials(folder)[1:]:
        assert true_suvr(average.pet.on(MNI)) == pytest.approx(average.suvr, rel=0.01)


def test_short_simulation(folder):
    outcomes = [simulation.outcome(trial) for trial in simulation.real_trials(folder, 3, 5)]
    assert [each.reason for each in outcomes] == [""] * 5
    assert all(each.status == each.true_status for each in outcomes)
    errors = np.abs([each.error_percent for each in outcomes])
    assert errors.mean() < 1.5
    assert errors.max() < 5


def test_fdg_labelled_as_florbetaben(folder):
    with pytest.raises(Decline, match="looks like FDG"):
        run(case_of(read_nifti(folder / "averages" / "fdg.nii.gz")))


def test_brain_without_cerebellum(native):
    with pytest.raises(Decline, match="of the cerebellum is in the scan"):
        run(case_of(native.crop(np.s_[30:, :, :])))


def test_chest(testdata):
    chest = case_from_files([testdata("chest-pet-ct-lung")], "fdg", None, RoutingSettings())
    with pytest.raises(WrongAnatomy):
        run(case_of(chest.volumes[PET]))
