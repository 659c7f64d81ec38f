"""Features, reasons and settings, as a radiologist reads them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from inference.dicom.mr.names import sequence_label
from inference.radiomics.measure import split_name
from inference.radiomics.route import ExtractionSettings

RANGES = {
    "relative": "{:g} to {:g} of the lesion's maximum",
    "absolute": "intensities {:g} to {:g}",
    "sigma": "{:g} to {:g} SD from the lesion's mean",
}


def feature_label(name: str) -> str:
    sequence, feature = split_name(name)
    feature = feature.removeprefix("original_").replace("-mm-3D", "").replace("_", " ")
    return f"{sequence.upper()} {feature}"


def reasons_text(reasons: Mapping[str, str]) -> str:
    """Each reason once, after the sequences that it holds for."""
    labels: dict[str, list[str]] = {}
    for sequence, reason in reasons.items():
        labels.setdefault(reason, []).append(sequence_label(sequence))
    return " ".join(f"{', '.join(names)}: {reason}" for reason, names in labels.items())


def method_text(extraction: ExtractionSettings) -> str:
    return "; ".join(_steps(extraction))


def _steps(extraction: ExtractionSettings) -> Iterator[str]:
    for step, sequences in (("CLAHE", extraction.clahe), ("z-score", extraction.normalise)):
        if sequences:
            yield f"{step} on {', '.join(map(sequence_label, sequences))}"
    if any(extraction.voxel_mm):
        sizes = (f"{size:g} mm" if size else "as acquired" for size in extraction.voxel_mm)
        yield f"voxels {' × '.join(sizes)}"
    else:
        yield "voxels as acquired"
    if extraction.resegment in RANGES:
        yield "resegmented to " + RANGES[extraction.resegment].format(*extraction.resegment_range)
    width = extraction.bin_width
    yield f"bin width {width:g}" if width else f"{extraction.bin_count} bins"
    yield "texture within slices" if extraction.in_plane else "texture in 3D"
