"""What a scanner would write into a synthetic PET, CT or MR series."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from inference.case import Case
from inference.dicom.tracer import NUCLIDES

Attributes = dict[str, Any]

_TRACER_CODES = {
    "fdg": codes.CID4021.FluorodeoxyglucoseF18,
    "florbetaben": codes.CID4021.FlorbetabenF18,
    "florbetapir": codes.CID4021.FlorbetapirF18,
    "flutemetamol": codes.CID4021.FlutemetamolF18,
    "pib": codes.CID4021.PittsburghCompoundBC11,
}
_TURBO_SPIN_ECHO = {"ScanningSequence": "SE", "SequenceVariant": ["SK", "SP"], "FlipAngle": 150}
_T1 = _TURBO_SPIN_ECHO | {"RepetitionTime": 550, "EchoTime": 10, "EchoTrainLength": 3}
_T2 = _TURBO_SPIN_ECHO | {"RepetitionTime": 4200, "EchoTime": 95, "EchoTrainLength": 17}
_DIFFUSION = _T2 | {"ScanningSequence": "EP", "FlipAngle": 90, "EchoTime": 70, "ScanOptions": "FS"}
_MR_SEQUENCES: dict[str, Attributes] = {
    "t1": _T1 | {"SeriesDescription": "T1 TSE"},
    "t1c": _T1 | {"SeriesDescription": "T1 TSE +C", "ContrastBolusAgent": "Gadobutrol"},
    "t2": _T2 | {"SeriesDescription": "T2 TSE"},
    "t2fs": _T2 | {"SeriesDescription": "T2 TSE FS", "ScanOptions": "FS"},
    "dwi": _DIFFUSION
    | {
        "SeriesDescription": "DWI b1000",
        "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"],
        "DiffusionBValue": 1000.0,
    },
    "adc": _DIFFUSION
    | {"SeriesDescription": "ADC", "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]},
    "other": _T2 | {"SeriesDescription": "PD TSE", "EchoTime": 20},
}


def dataset(attributes: Attributes) -> Dataset:
    """Build a data set from values by keyword. A list of dicts becomes a sequence."""
    made = Dataset()
    for keyword, value in attributes.items():
        is_sequence = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        setattr(made, keyword, [dataset(item) for item in value] if is_sequence else value)
    return made


def dated(what: str, moment: datetime) -> Attributes:
    """Return a pair of date and time attributes, such as StudyDate and StudyTime for "Study"."""
    return {f"{what}Date": f"{moment:%Y%m%d}", f"{what}Time": f"{moment:%H%M%S}"}


def ct_series() -> Attributes:
    """Return the attributes of a low-dose CT series."""
    return {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "SeriesDescription": "CT low dose",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientPosition": "HFS",
        "KVP": 120,
        "AcquisitionNumber": 1,
    }


def mr_series(sequence: str) -> Attributes:
    """Return the attributes of an MR series of this sequence, such as "t1c" or "adc"."""
    return {
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"],
        "PatientPosition": "HFS",
        "MagneticFieldStrength": 3,
        "MRAcquisitionType": "2D",
        "ScanOptions": "",
    } | _MR_SEQUENCES[sequence]


def pet_series(case: Case, start: datetime, slice_count: int) -> tuple[Attributes, float]:
    """Return a PET series' attributes, and the activity in Bq/mL that an SUV of 1 stands for."""
    nuclide = NUCLIDES["c-11" if case.tracer == "pib" else "f-18"]
    weight_kg = round(case.pet.weight_kg or 70.0, 3)
    dose_bq = round((case.pet.dose_mbq or 250) * 1e6)
    uptake_min = case.frames[0].start_min if case.frames else case.pet.uptake_min
    uptake_s = round(60 * (60 if uptake_min is None else uptake_min))
    injected = start - timedelta(seconds=uptake_s)
    isotope = (nuclide.codes[0], "SCT", nuclide.name.capitalize())
    drug: Attributes = {
        "RadiopharmaceuticalStartTime": f"{injected:%H%M%S}",
        "RadiopharmaceuticalStartDateTime": f"{injected:%Y%m%d%H%M%S}",
        "RadionuclideTotalDose": dose_bq,
        "RadionuclideHalfLife": nuclide.half_life_s,
        "RadionuclideCodeSequence": [_code(*isotope)],
    }
    if case.tracer:
        drug["Radiopharmaceutical"] = case.tracer.upper()
    if code := _TRACER_CODES.get(case.tracer or ""):
        drug["RadiopharmaceuticalCodeSequence"] = [_code(*code[:3])]
    attributes = {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "SeriesDescription": "PET AC",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "SeriesType": ["DYNAMIC" if case.frames else "STATIC", "IMAGE"],
        "NumberOfSlices": slice_count,
        "Units": "BQML",
        "CountsSource": "EMISSION",
        "CorrectedImage": ["DECY", "ATTN", "SCAT", "DTIM", "RAN", "NORM"],
        "DecayCorrection": "START",
        "ReconstructionMethod": "OSEM 3i21s",
        "CollimatorType": "NONE",
        "PatientWeight": weight_kg,
        "RadiopharmaceuticalInformationSequence": [drug],
        "PatientOrientationCodeSequence": [],
        "PatientGantryRelationshipCodeSequence": [],
    }
    if case.frames:
        attributes["NumberOfTimeSlices"] = len(case.frames)
    return attributes, dose_bq * 2 ** (-uptake_s / nuclide.half_life_s) / (1000 * weight_kg)


def _code(value: str, scheme: str, meaning: str) -> Attributes:
    """Return the attributes of one item of a code sequence."""
    return {"CodeValue": value, "CodingSchemeDesignator": scheme, "CodeMeaning": meaning}
