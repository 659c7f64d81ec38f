"""Amyloid PET from files to results, beside DCCC on the same scan.

DCCC (CC BY-NC-ND) is no dependency. Install `dcccpy[linux-runtime]` in an environment of its own,
and set DICOM_NODE_DCCC to the program `DCCCcore` in it.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row, side_by_side
from dicom_node.config.model import Config
from dicom_node.demo.writer import to_dicom
from dicom_node.tasks.analysis import analyze
from inference.case import PET, Case, PetFacts
from inference.imaging.nifti import read_nifti, write_nifti
from inference.imaging.volume import Grid, Volume


def rows(testdata: Path) -> Iterator[Row]:
    scan = read_nifti(testdata / "amyloid" / "fbp_291467.nii.gz").reoriented()
    yield from _rows("Amyloid, files to results", scan)
    corner = scan.grid.to_patient((0, 0, 0)) - (72, 72, 0)
    large = Grid.axial((89, 400, 400), (2, 1, 1), corner)
    yield from _rows("Amyloid, 400 × 400 matrix", scan.on(large))


def _rows(work: str, scan: Volume) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        dicom = _write_study(scan, folder / "dicom")
        write_nifti(scan, folder / "pet.nii.gz")
        config = Config()
        outs = (folder / f"out{number}" for number in count())
        run = partial(subprocess.run, check=True, capture_output=True, cwd=folder)

        def cold() -> None:
            run(
                [
                    Path(sys.executable).with_name("dicom-node"),
                    "analyze",
                    dicom,
                    "--out",
                    next(outs),
                ]
            )

        def warm() -> None:
            results = analyze(dicom, out=next(outs), config=config, tell=lambda line: None)
            if not any(result.status == "reported" for result in results):
                raise RuntimeError("The scan was declined.")

        works: list[Callable[[], object]] = [cold, warm]
        if dccc := os.environ.get("DICOM_NODE_DCCC"):
            arguments = ["centiloid", "--input", "pet.nii.gz", "--output", "mni.nii", "--suvr"]
            works.append(partial(run, [dccc, *arguments]))
        cold_s, warm_s, *peer = side_by_side(*works, repeats=2)
    for name, ours, target in (("cold", cold_s, 4), ("warm", warm_s, 8)):
        label = f"{work}, {name}"
        yield Row(label, ours, "DCCC", peer[0], target) if peer else Row(label, ours)


def _write_study(scan: Volume, folder: Path) -> Path:
    suv = scan.with_array(scan.array * (3 / scan.array.max()))
    facts = PetFacts(weight_kg=70, dose_mbq=365, uptake_min=50, duration_min=10)
    folder.mkdir()
    for number, image in enumerate(
        to_dicom(Case("amyloid", {PET: suv}, (), "florbetapir", facts), 0)
    ):
        image.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder
