"""Which kind of MR sequence a series is."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

SequenceName = Literal["t1", "t1c", "t2", "t2fs", "dwi", "adc", "other"]


def _read_from(*keywords: str, default: Any = None) -> Any:
    return field(default=default, metadata={"keywords": keywords})


@dataclass(frozen=True)
class MrParameters:
    """What one instance says of its acquisition: only texts and numbers, so that JSON holds it.

    A field's `metadata["keywords"]` names its attributes, the classic one first and then those of
    Enhanced MR, which may stand in the functional groups. A number is the first that is present. A
    text is all that are present, joined by backslashes, as are the values of one attribute.
    """

    image_type: str = _read_from("ImageType", "ComplexImageComponent", default="")
    scanning_sequence: str = _read_from("ScanningSequence", "EchoPulseSequence", default="")
    sequence_variant: str = _read_from("SequenceVariant", "SteadyStatePulseSequence", default="")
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
    field_t: float | None = _read_from("MagneticFieldStrength")
    # The highest of the instance's frames, from the vendor's private tag if need be
    b_value: float | None = _read_from("DiffusionBValue")
