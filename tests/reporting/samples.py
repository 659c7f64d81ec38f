"""Small sources and findings, and ways to read results back."""

import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from io import BytesIO

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import EnhancedPETImageStorage, PositronEmissionTomographyImageStorage

import reporting
from inference.figures import Outline, Page, Palette, Picture, Role, Scale, Table, Tag
from inference.findings import (
    Check,
    Code,
    Conclusion,
    Findings,
    Lesion,
    Measurement,
    Prediction,
    Segment,
    Unit,
)
from inference.imaging.source import Source, SourceFrame
from inference.imaging.volume import Grid, Volume
from reporting import Issue, SeriesStyle

GRID = Grid.axial((9, 13, 15), (3.0, 2.0, 2.5), (-10, 20, -300))
ISSUE = Issue(
    "seed", 1, datetime(2025, 3, 4, 5, 6, 7, tzinfo=UTC), "1.2.3", "2.25.7", SeriesStyle()
)
PREDICTION = Prediction(
    "pet-model", "2.1", "progression", 0.342, True, "High risk", "assumes untreated DLBCL"
)
SUV = Code("126401", "DCM", "SUVbw")


def image(grid=GRID, **tags):
    """A source's header. A value of None removes that tag."""
    values = {
        "Modality": "PT",
        "PatientName": "Sample^Patient",
        "PatientID": "P-17",
        "IssuerOfPatientID": "SITE",
        "PatientBirthDate": "19600102",
        "PatientSex": "F",
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.4",
        "FrameOfReferenceUID": "1.2.3.5",
        "StudyDate": "20250301",
        "StudyTime": "101010",
        "StudyID": "9",
        "StudyDescription": "PET/CT",
        "AccessionNumber": "A1",
        "ReferringPhysicianName": "",
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
    }
    dataset = Dataset()
    with pydicom.config.disable_value_validation():
        dataset.update({key: value for key, value in (values | tags).items() if value is not None})
    return dataset


def source_of(header, grid=GRID, enhanced=False):
    count = grid.shape[0]
    frames = [
        SourceFrame(EnhancedPETImageStorage, "1.2.3.4.1", count - k)
        if enhanced
        else SourceFrame(PositronEmissionTomographyImageStorage, f"1.2.3.4.{k + 1}", None)
        for k in range(count)
    ]
    return Source(grid, tuple(frames), lambda uid: header)


def blob(grid=GRID):
    """Has no symmetry, so that any flip or swap shows."""
    array = np.zeros(grid.shape, bool)
    array[1:3, 2:7, 3:6] = array[3:4, 2, 3:10] = True
    return Volume(array, grid)


def picture(**changes):
    pixels = np.arange(600.0).reshape(30, 20) / 60
    plain = Picture(pixels, (3, 2), Scale(0, 10, Palette.INVERTED, "SUV"), "Coronal", "RLHF")
    outlined = replace(plain, outlines=(Outline(pixels > 8, Role.LESION),), tags=(Tag(26, 5, "1"),))
    return replace(outlined, **changes)


def findings_on(grid=GRID, **changes):
    peak = Code("126031", "DCM", "Peak Value Within ROI")
    volume = Measurement("volume_ml", "Volume", 12.5, Unit.ML)
    findings = Findings(
        "fdg",
        "FDG PET",
        measurements=(
            Measurement("tmtv_ml", "TMTV", 62.91234567, Unit.ML, headline=True),
            Measurement("suv_peak", "SUVpeak", 6.94, Unit.SUV, code=SUV, derivation=peak),
        ),
        conclusions=(
            Conclusion("status", "Status", "positive", Code("10828004", "SCT", "Positive")),
        ),
        predictions=(PREDICTION,),
        checks=(Check("Coverage", True), Check("Uptake time", False, "92 min")),
        lesions=(Lesion("Lesion 1", tuple(grid.to_patient((2, 4, 5))), (volume,)),),
        segments=(Segment("Lesion 1", Role.LESION, blob(grid)),),
        pages=(
            Page("MIP", (picture(),), charts=(Table("Lesions", ("No", "mL"), (("1", "12"),)),)),
        ),
        provenance=("SUV ≥ 4.0",),
    )
    return replace(findings, **changes)


def build(findings=None, header=None, issue=ISSUE, **options):
    header = image() if header is None else header
    return reporting.build(findings or findings_on(), header, source_of(header), issue, **options)


def read(result):
    with pydicom.config.disable_value_validation():
        dataset = pydicom.dcmread(BytesIO(result.data))
        list(dataset.iterall())
    return dataset


def only(results, kind):
    (result,) = (each for each in results if each.kind == kind)
    return result


def items(parent, meaning):
    """The content items with that concept name, at any depth."""
    found = []
    for child in parent.get("ContentSequence", ()):
        if child.ConceptNameCodeSequence[0].CodeMeaning == meaning:
            found.append(child)
        found += items(child, meaning)
    return found


def texts(parent, meaning):
    return [item.TextValue for item in items(parent, meaning)]


def errors(results, program, folder):
    """Return what outside programs find wrong with any of the results."""
    found = []
    for place, result in enumerate(results):
        (path := folder / f"{place}.dcm").write_bytes(result.data)
        found += file_errors(path, result.kind == "sr", program)
    return found


def file_errors(path, is_sr, program):
    """Return what dciodvfy calls an error and, for an SR, any complaint of dsrdump."""
    output = _run(program("dciodvfy"), path).stderr
    known = ("SCImage", "ComprehensiveSR", "Segmentation", "RTStruct", "EncapsulatedPDF")
    assert any(iod in output for iod in known)
    found = [line for line in output.splitlines() if line.startswith(("Error", "Abort"))]
    if is_sr:
        dump = _run(program("dsrdump"), path)
        assert "Imaging Measurement Report" in dump.stdout
        found += [line for line in dump.stderr.splitlines() if "VR checker" not in line]
    return found


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
