"""Finds a site's scans for calibration or a template, and their rows in GAAIN's tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inference.amyloid.centiloid import TRACERS
from inference.amyloid.measure import NormalisedScan, normalise
from inference.amyloid.site import SuvrMethod
from inference.case import PET
from inference.errors import InputError
from inference.loading.files import case_from_files
from inference.loading.load import case_from_nifti
from inference.routing import RoutingSettings
from inference.tabular.tables import Sheet, read_table
from inference.text import words

_NIFTI = (".nii", ".nii.gz", ".nrrd")


@dataclass(frozen=True)
class Subject:
    """One person of a calibration set."""

    scan: Path
    centiloid: float  # As published
    is_young: bool


def find_scans(folder: Path) -> list[Path]:
    """Return the NIfTI files at any depth or, if there are none, the DICOM folders and zips."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the scans.")
    images = [path for path in folder.rglob("[!.]*") if path.name.lower().endswith(_NIFTI)]
    scans = images or [
        path for path in folder.glob("[!.]*") if path.is_dir() or path.suffix.lower() == ".zip"
    ]
    if not scans:
        raise InputError(f"{folder} needs a NIfTI file, a DICOM folder or a zip for each scan.")
    return sorted(scans)


def normalise_scan(
    scan: Path, tracer: str, method: SuvrMethod, routing: RoutingSettings
) -> NormalisedScan:
    """Load one scan and bring it to MNI space. Raises `Decline` or `InputError`."""
    if scan.name.lower().endswith(_NIFTI):
        return normalise(case_from_nifti("amyloid", {PET: scan}, (), tracer), method)
    return normalise(case_from_files([scan], "amyloid", tracer, routing), method)


def read_subjects(
    path: Path, folder: Path, id_column: str, value_column: str, tracer: str
) -> list[Subject]:
    """Return the rows of a table whose ID is in the name of a scan in `folder`.

    Other rows are passed over, since one table may list several tracers' subjects.
    """
    table, scans = read_table(path, (id_column, value_column)), find_scans(folder)
    ids, values = _column(table, id_column, "--id"), _column(table, value_column, "--centiloid")
    group, tracers = table.find("group"), table.find("tracer")
    subjects: dict[Path, Subject] = {}
    for row in table.rows:
        found = _named(row[ids], scans, folder)
        if len(found) > 1:
            raise InputError(
                f"{row.place()} fits both {found[0].name} and {found[1].name}. Give a folder "
                "with one PET for each subject: no MRI, and no other tracer."
            )
        if not found or (centiloid := row.value(values)) is None:
            continue
        if found[0] in subjects:
            raise InputError(f"{row.place()} and an earlier row both fit {found[0].name}.")
        # Everyone has had PiB, beside the tracer of their row.
        if (listed := row[tracers].lower()) in TRACERS and tracer not in (listed, "pib"):
            raise InputError(
                f"{row.place()} says {listed}, not {tracer}. Check --tracer and the folder."
            )
        # GAAIN's young controls are YC101, Y1001 or YHV_001, or stand in the group "young".
        is_young = (row[group] or row[ids]).lower().startswith("y")
        subjects[found[0]] = Subject(found[0], centiloid, is_young)
    if not subjects:
        raise InputError(f'No scan in {folder} has an ID from the column "{ids}" in its name.')
    return list(subjects.values())


def _column(table: Sheet, name: str, option: str) -> str:
    """Return the heading that matches `name`, or raise an error that names the `option` to use."""
    if found := table.find(name):
        return found
    raise InputError(
        f'{table.path.name} has no column "{name}". Name one of {", ".join(table.columns[:20])} '
        f"with {option}."
    )


def _named(subject_id: str, scans: Sequence[Path], folder: Path) -> list[Path]:
    """Return the scans whose path holds the ID. AD1 does not fit AD10, and AD_01 fits AD01."""
    paths = {scan: str(scan.relative_to(folder)) for scan in scans}
    return [scan for scan, path in paths.items() if words.find(path, subject_id, alone=True)]
