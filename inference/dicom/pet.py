"""Reads what a PET's header says of its tracer, its corrections and how it was acquired."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from inference.dicom.elements import Elements, depends_on
from inference.dicom.tracer import FDG, recognise_nuclide, recognise_tracer, rival_of_fdg
from inference.text.words import fold, word_pattern

# UCUM codes of Enhanced PET (CID 84), as classic Units and SUVType
_UCUM_UNITS = {
    "bq/ml": ("BQML", ""),
    "g/ml{suvbw}": ("GML", "BW"),
    "{suvbw}g/ml": ("GML", "BW"),
    "g/ml{suvlbm}": ("GML", "LBM"),
    "g/ml{suvlbm(james128)}": ("GML", "LBMJAMES128"),
    "g/ml{suvlbm(janma)}": ("GML", "LBMJANMA"),
    "g/ml{suvibw}": ("GML", "IBW"),
    "cm2/ml{suvbsa}": ("CM2ML", "BSA"),
    "{counts}": ("CNTS", ""),
    "{propcounts}": ("PROPCNTS", ""),
}
_DAY_MS = 86_400_000
_MOST_MAPPINGS = 64  # For one frame. A value that only a later one covers is declined.
_UNCORRECTED = word_pattern("nac, no[nt]? (ct)?(ac|att[a-z]*|corr[a-z]*), un[ck]orr[a-z]*")


class Acquisition(StrEnum):
    """Says whether a PET holds one image of each place, time frames, or gates."""

    STATIC = "static"
    DYNAMIC = "dynamic"
    GATED = "gated"


@dataclass(frozen=True)
class PetParameters:
    """Holds the attributes of a PET image by which it is routed and scaled to SUV."""

    tracer: str | None
    nuclide: str | None
    corrected: bool  # It is corrected for attenuation.
    acquisition: Acquisition
    units: str
    reconstruction: str  # The method and the filter
    is_reprojection: bool  # It is a projection, such as a MIP, and not a slice.
    frame_count: int | None  # Slices × time frames or gates
    weight_kg: float | None
    dose_bq: float | None
    half_life_s: float | None
    injected: tuple[str, str]  # RadiopharmaceuticalStartDateTime and StartTime, as written
    # The tracer that a description may mean, though the radiopharmaceutical is FDG
    rival_tracer: str | None = None
    duration_s: float | None = None  # Of the frame, or of one bed position


def units_of(view: Elements) -> tuple[str, str, tuple[Elements, ...]]:
    """Return a frame's Units and SUVType, and the real world value mappings that lead to them.

    There are no mappings if the rescale leads there. There are several if each covers a range of
    the stored values. Of mappings to different units, those that can give an SUV are taken.
    """
    if units := view.text("Units").upper():
        return units, view.text("SUVType").upper(), ()
    by_units: dict[tuple[str, str], list[Elements]] = defaultdict(list)
    for mapping in islice(view.items("RealWorldValueMappingSequence"), _MOST_MAPPINGS):
        code = mapping.item("MeasurementUnitsCodeSequence").text("CodeValue").lower()
        if code in _UCUM_UNITS:
            by_units[_UCUM_UNITS[code]].append(mapping)
    if not by_units:
        return view.text("RescaleType").upper(), view.text("SUVType").upper(), ()
    best = min(by_units, key=lambda units: units[0] in ("CNTS", "PROPCNTS"))
    return *best, tuple(by_units[best])


@depends_on(
    *("RadiopharmaceuticalInformationSequence", "SeriesDescription", "ProtocolName", "Units"),
    *("SUVType", "RealWorldValueMappingSequence", "RescaleType", "CorrectedImage", "ImageType"),
    *("AttenuationCorrected", "SeriesType", "NumberOfSlices", "NumberOfTimeSlices"),
    *("NumberOfRRIntervals", "NumberOfTimeSlots", "ReconstructionMethod", "ConvolutionKernel"),
    *("PETReconstructionSequence", "PatientWeight", "DecayCorrected"),
    *("ActualFrameDuration", "FrameAcquisitionDuration"),
)
def read_pet_parameters(view: Elements) -> PetParameters:
    """Return a PET frame's parameters, with the weight in kg and the dose in Bq."""
    drug = view.item("RadiopharmaceuticalInformationSequence")
    half_life_s = drug.number("RadionuclideHalfLife")
    isotope = drug.item("RadionuclideCodeSequence")
    nuclide = recognise_nuclide(isotope.text("CodeValue"), isotope.text("CodeMeaning"), half_life_s)
    code = drug.item("RadiopharmaceuticalCodeSequence")
    descriptions = [view.text("SeriesDescription"), view.text("ProtocolName")]
    tracer = recognise_tracer(
        code.text("CodeValue"),
        [drug.text("Radiopharmaceutical"), code.text("CodeMeaning")],
        descriptions,
        nuclide,
    )
    kinds = view.texts("SeriesType") or view.texts("ImageType")
    acquisition = next((a for a in Acquisition if a.name in kinds), Acquisition.STATIC)
    units = units_of(view)[0]
    method = view.text("ReconstructionMethod") or view.item("PETReconstructionSequence").text(
        "ReconstructionAlgorithm"
    )
    weight, dose = view.number("PatientWeight"), drug.number("RadionuclideTotalDose")
    # Enhanced PET gives the dose in MBq. So do some classic writers, but under 30 may be mCi.
    least_mbq = 1 if "DecayCorrected" in view else 30
    return PetParameters(
        tracer=tracer,
        nuclide=nuclide,
        corrected=_is_corrected(view, units),
        acquisition=acquisition,
        units=units,
        reconstruction=f"{method} {view.text('ConvolutionKernel')}".strip(),
        is_reprojection="REPROJECTION" in kinds,
        frame_count=_frame_count(view, acquisition),
        weight_kg=weight / 1000 if weight and weight > 1000 else weight,
        dose_bq=dose * 1e6 if dose and least_mbq <= dose < 1e4 else dose,
        half_life_s=half_life_s,
        injected=(
            drug.text("RadiopharmaceuticalStartDateTime"),
            drug.text("RadiopharmaceuticalStartTime"),
        ),
        rival_tracer=rival_of_fdg(descriptions) if tracer == FDG else None,
        duration_s=frame_duration_s(view),
    )


def frame_duration_s(view: Elements) -> float | None:
    """Return how long a PET frame was acquired for, or None if that is missing or implausible."""
    duration_ms = view.number("ActualFrameDuration") or view.number("FrameAcquisitionDuration") or 0
    return duration_ms / 1000 if 1 <= duration_ms < _DAY_MS else None


def _is_corrected(view: Elements, units: str) -> bool:
    """Return whether a PET is corrected for attenuation, by its units, description and flags."""
    # GE's uncorrected series list ATTN too. Their units give them away.
    if units == "PROPCNTS" or _UNCORRECTED.search(fold(view.text("SeriesDescription"))):
        return False
    if flag := view.text("AttenuationCorrected"):
        return flag == "YES"
    corrections = view.texts("CorrectedImage")
    return "ATTN" in corrections if corrections else units in ("BQML", "GML", "CM2ML")


def _frame_count(view: Elements, acquisition: Acquisition) -> int | None:
    """Return how many frames the header says that the series has, or None if it does not say."""
    # GE's static series give their bed positions as NumberOfTimeSlices.
    repeats = {
        Acquisition.STATIC: [],
        Acquisition.DYNAMIC: [view.integer("NumberOfTimeSlices")],
        Acquisition.GATED: [
            view.integer("NumberOfRRIntervals") or 1,
            view.integer("NumberOfTimeSlots"),
        ],
    }[acquisition]
    counts = [max(count or 0, 0) for count in (view.integer("NumberOfSlices"), *repeats)]
    return math.prod(counts) or None
