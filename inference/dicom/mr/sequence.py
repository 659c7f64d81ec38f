"""Recognises an MR series' sequence: by its acquisition parameters, then by its description."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from inference.dicom.mr.description import ContrastPhase, Description, Weighting, read_description
from inference.dicom.mr.names import SequenceName


def _read_from(*keywords: str, default: Any = None) -> Any:
    """Declare a field of `MrParameters` with the DICOM attributes that it is read from."""
    return field(default=default, metadata={"keywords": keywords})


@dataclass(frozen=True)
class MrParameters:
    """Holds what one instance says of its acquisition, as texts and numbers that JSON can hold.

    A field's `metadata["keywords"]` names its attributes, the classic one first and then those of
    Enhanced MR, which may stand in the functional groups. A number is the first that is present. A
    text is all that are present, joined by backslashes, as are the values of one attribute.
    """

    image_type: str = _read_from("ImageType", "ComplexImageComponent", default="")
    scanning_sequence: str = _read_from("ScanningSequence", "EchoPulseSequence", default="")
    scan_options: str = _read_from("ScanOptions", "SpectrallySelectedSuppression", default="")
    sequence_name: str = _read_from("SequenceName", "PulseSequenceName", default="")
    protocol_name: str = _read_from("ProtocolName", default="")
    acquisition_contrast: str = _read_from("AcquisitionContrast", default="")
    echo_planar: str = _read_from("EchoPlanarPulseSequence", default="")
    # In Enhanced MR, the CodeMeaning in ContrastBolusAgentSequence, if the agent was administered
    contrast_agent: str = _read_from("ContrastBolusAgent", default="")
    repetition_ms: float | None = _read_from("RepetitionTime")
    echo_ms: float | None = _read_from("EchoTime", "EffectiveEchoTime")
    inversion_ms: float | None = _read_from("InversionTime", "InversionTimes")
    flip_deg: float | None = _read_from("FlipAngle")
    # The highest of the instance's frames, from the vendor's private tag if need be
    b_value: float | None = _read_from("DiffusionBValue")


@dataclass(frozen=True)
class Recognition:
    """Names a series' sequence, and says how it was recognised."""

    name: SequenceName
    basis: str  # What decided it, such as "its description"


# Values of ImageType (PS3.3 C.8.3.1.1.1 and C.8.13.1.1.1, and the vendors' own)
_BY_PRODUCT_TYPES = frozenset().union(
    {"LOCALIZER", "SCREEN SAVE", "SUB", "SUBTRACTION", "PERFUSION", "ASL", "FMRI", "ANGIO"},
    {"PROJECTION IMAGE", "MIP", "MIP_SAG", "MIP_COR", "MIP_TRA", "MNIP", "PJN", "COLLAPSE"},
    {"P", "PHASE", "PHASE MAP", "VELOCITY MAP", "T1 MAP", "T2 MAP", "T2_STAR MAP", "FIELD_MAP"},
    {"EADC", "EXP", "FA", "TENSOR", "TENSOR_B0", "F", "FAT", "FAT_FRACTION"},
)
_DIFFUSION_TYPES = frozenset({"DIFFUSION", "TRACEW", "CALC_BVALUE"})
_FAT_SUPPRESSION = frozenset({"FS", "SFS", "WE", "FAT", "FAT_AND_WATER", "SPIR", "SPAIR"})
_STATED_WEIGHTINGS = {"T1": Weighting.T1, "T2": Weighting.T2, "STIR": Weighting.T2}
_T1_NAMES: dict[ContrastPhase, SequenceName] = {
    ContrastPhase.BEFORE: "t1",
    ContrastPhase.AFTER: "t1c",
    ContrastPhase.BOTH: "other",
}
_NO_AGENT = re.compile(r"\W*(n|no|none|non|nein|kein\w*|n/?a|0+|without.*|)\W*", re.IGNORECASE)
_DIFFUSION_SEQUENCE = re.compile(r"(ep|re)_b\d|dwi|dti", re.IGNORECASE)
# Echo planar, and Siemens' TrueFISP, CISS, MEDIC, SWI and field map
_OTHER_SEQUENCE = re.compile(r"epi|epfid|epse|^\W*(tfi|ci|me|swi|fm)[23]d", re.IGNORECASE)
_TISSUE_T1_MS = 1000  # A round figure for soft tissue, from which the Ernst angle is computed


@lru_cache(maxsize=4096)
def recognise(parameters: MrParameters, description: str) -> Recognition:
    """Return a series' sequence, which is "other" if neither its parameters nor its words tell."""
    words = read_description(description or parameters.protocol_name)
    types = _split_values(parameters.image_type)
    if types & _BY_PRODUCT_TYPES:
        return Recognition("other", "its image type")
    # What is computed from a sequence inherits its parameters, so these must come first.
    if types & {"ADC", "ADC_UNSPECIFIED"}:
        return Recognition("adc", "its image type")
    if words.is_by_product:
        return Recognition("other", "its description")
    is_weighted = types & {"TRACEW", "CALC_BVALUE"} or ("ORIGINAL" in types and parameters.b_value)
    if words.weighting is Weighting.ADC and not is_weighted:
        return Recognition("adc", "its description")
    if weighting := _measured_weighting(parameters, words):
        return Recognition(
            _sequence_name(weighting, parameters, words), "its acquisition parameters"
        )
    # Gadolinium is given for T1-weighted images, so "AX POST" is one.
    if weighting := words.weighting or (
        Weighting.T1 if words.contrast is ContrastPhase.AFTER else None
    ):
        return Recognition(_sequence_name(weighting, parameters, words), "its description")
    return Recognition("other", "the lack of telling parameters or words")


def _split_values(text: str) -> frozenset[str]:
    """Return the values of a text that backslashes separate, in capitals."""
    return frozenset(value.strip() for value in text.upper().split("\\"))


def _sequence_name(
    weighting: Weighting, parameters: MrParameters, words: Description
) -> SequenceName:
    """Return the sequence with this weighting, given its fat suppression and contrast agent."""
    if weighting is Weighting.T2:
        return "t2fs" if words.is_fat_suppressed or _suppresses_fat(parameters) else "t2"
    if weighting is not Weighting.T1:
        return "dwi" if weighting is Weighting.DIFFUSION else "other"
    # Scanners write the examination's agent into the series before the injection too.
    if words.contrast:
        return _T1_NAMES[words.contrast]
    return "t1" if _NO_AGENT.fullmatch(parameters.contrast_agent) else "t1c"


def _suppresses_fat(parameters: MrParameters) -> bool:
    """Return whether the acquisition parameters show any kind of fat suppression."""
    return bool(
        _split_values(parameters.scan_options) & _FAT_SUPPRESSION
        or _split_values(parameters.image_type) & {"W", "WATER"}  # Of a Dixon sequence
        or parameters.acquisition_contrast == "STIR"
        or _nulls_fat(parameters)
    )


def _nulls_fat(parameters: MrParameters) -> bool:
    """Return whether the inversion time is one that suppresses fat, as in STIR.

    Fat crosses zero about 100 ms after an inversion at 0.3 T, and 230 ms after it at 3 T.
    """
    return 80 <= (parameters.inversion_ms or 0) <= 280


def _measured_weighting(parameters: MrParameters, words: Description) -> Weighting | None:
    """Return the weighting that the parameters imply, or None if they are absent or in between."""
    kinds = _split_values(parameters.scanning_sequence)
    if (
        (parameters.b_value or 0) >= 50
        or _split_values(parameters.image_type) & _DIFFUSION_TYPES
        or parameters.acquisition_contrast == "DIFFUSION"
        or _DIFFUSION_SEQUENCE.search(parameters.sequence_name)
    ):
        return Weighting.DIFFUSION
    if words.weighting is Weighting.DIFFUSION:
        return None  # Without its b-value, diffusion has the times of T2.
    is_echo_planar = "EP" in kinds or parameters.echo_planar == "YES"
    if is_echo_planar or _OTHER_SEQUENCE.search(parameters.sequence_name):
        return Weighting.OTHER
    tr_ms, te_ms = parameters.repetition_ms, parameters.echo_ms
    if not (tr_ms and te_ms):
        return _STATED_WEIGHTINGS.get(parameters.acquisition_contrast)
    is_spin_echo = bool(kinds & {"SE", "SPIN"}) or "se" in parameters.sequence_name.lower()
    if kinds & {"GR", "GRADIENT"} or (not is_spin_echo and (tr_ms < 250 or te_ms < 5)):
        return _gradient_echo_weighting(parameters, tr_ms, te_ms, words)
    return _spin_echo_weighting(tr_ms, te_ms, parameters, is_spin_echo)


def _spin_echo_weighting(
    tr_ms: float, te_ms: float, parameters: MrParameters, is_certain: bool
) -> Weighting | None:
    """Return the weighting of a spin echo with these times, or None if they are in between.

    `is_certain` is whether the header says that it is a spin echo. Short echoes count only then.
    """
    ti_ms = parameters.inversion_ms or 0
    if _nulls_fat(parameters) and tr_ms >= 1200 and te_ms >= 15:
        return Weighting.T2
    if ti_ms >= 400:  # A long echo after a long inversion is FLAIR.
        return Weighting.OTHER if te_ms >= 60 else Weighting.T1 if ti_ms < 1500 else None
    if te_ms >= 60:
        return Weighting.T2
    if te_ms <= 30 and is_certain:  # A long repetition gives proton density.
        return Weighting.T1 if tr_ms <= 1000 else Weighting.OTHER if tr_ms >= 2000 else None
    return None


def _gradient_echo_weighting(
    parameters: MrParameters, tr_ms: float, te_ms: float, words: Description
) -> Weighting | None:
    """Return the weighting of a gradient echo with these times, or None if it is unclear."""
    flip_deg = parameters.flip_deg or 0
    is_balanced = tr_ms < 10 and flip_deg >= 40
    if te_ms > 10 or is_balanced or words.weighting is Weighting.OTHER:
        return Weighting.OTHER  # T2*, or a steady state that mixes T1 and T2
    if (parameters.inversion_ms or 0) >= 300:
        return Weighting.T1
    # A spoiled gradient echo is T1-weighted above the Ernst angle.
    ernst_deg = math.degrees(math.acos(math.exp(-abs(tr_ms) / _TISSUE_T1_MS)))
    if flip_deg >= ernst_deg:
        return Weighting.T1
    return Weighting.OTHER if words.weighting is Weighting.T2 else None
