"""The demo's lymphoma patient before, during and after treatment."""

from dataclasses import replace
from datetime import datetime
from functools import cache

import numpy as np

from dicom_node.demo.writer import to_dicom
from inference.burden.analysis import analyse
from inference.case import PET
from inference.dicom.header import read_header
from inference.loading.load import load_case
from inference.lymphoma.route import LymphomaSettings
from inference.routing.manifest import Manifest
from tests.support.studies import coarse_case

BACKGROUND_SUV = 0.8
BASELINE, INTERIM, END = DATES = ("20250110", "20250320", "20250612")


@cache
def baseline_lesions():
    """Return the baseline's PET, and the voxels of each of its lesions, the largest first."""
    analysis = analyse(coarse_case(), LymphomaSettings())
    return analysis.pet, [lesion.voxels for lesion in analysis.burden.lesions]


def treated(*factors, shift_mm=(0, 0, 0)):
    """Return the patient with each lesion's uptake times its factor. Those with none are gone."""
    pet, lesions = baseline_lesions()
    suv = pet.array.copy()
    for lesion, factor in zip(lesions, [*factors, *[0] * len(lesions)], strict=False):
        near = lesion.dilated(28).index
        suv[near] = np.maximum(
            pet.array[near] * factor, np.minimum(pet.array[near], BACKGROUND_SUV)
        )
    moved = replace(pet, array=suv, grid=pet.grid.shifted(shift_mm))
    return replace(coarse_case(), volumes={PET: moved})


def visit(case, day, **tags):
    """Return a case as the PET of one patient on some day. Other tags can be set too."""
    study = to_dicom(case, int(day), started=datetime.strptime(f"{day} 10", "%Y%m%d %H"))
    usual = {"PatientID": "P1", "PatientName": "Test^One", "PatientBirthDate": "19600101"}
    for dataset in study:
        for keyword, value in (usual | {"PatientSex": "F"} | tags).items():
            setattr(dataset, keyword, value)
    return study


def three_visits():
    """Return a baseline, a partial response in which the largest lesion is gone, and a complete."""
    _, lesions = baseline_lesions()
    return (
        visit(treated(*[1] * len(lesions)), BASELINE),
        visit(treated(0, 0.5, shift_mm=(12, -20, 310)), INTERIM),
        visit(treated(shift_mm=(-8, 5, -140)), END),
    )


def real_case(folder):
    """Return the case of the real whole-body scan in a folder of the test data."""
    files = [path.read_bytes() for path in (folder / "PT").iterdir()]
    by_uid = {read_header(data).sop_uid: data for data in files}
    manifest = Manifest("fdg", min(by_uid), {PET: tuple(by_uid)}, tracer="fdg")
    return load_case(manifest, by_uid.__getitem__)[0]
