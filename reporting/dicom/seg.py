"""Segments as a BINARY Segmentation on the source's grid (PS3.3 A.51)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from highdicom import AlgorithmIdentificationSequence
from highdicom.color import CIELabColor
from highdicom.seg import SegmentDescription
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.datadict import dictionary_description
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage

from inference.figures import Role
from inference.findings import Segment
from inference.imaging.volume import Grid, PlacedMask, place
from reporting.colours import ROLE_COLOURS
from reporting.dicom import codes
from reporting.dicom.encoding import code, decimal, item, set_sequence
from reporting.dicom.envelope import Envelope
from reporting.dicom.references import SourceSeries, frame_item, series_items
from reporting.strings import bounded
from reporting.values import DISCLAIMER, PRODUCT, Result

Frame = tuple[int, int]  # A segment's place from 0, and a slice of the source

_DIMENSIONS = {  # What frames are ordered by, and in which functional group it stands
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}
_CONSTANTS = {
    "ImageType": ["DERIVED", "PRIMARY"],
    "SegmentationType": "BINARY",
    "ContentLabel": "SEGMENTATION",
    "ContentDescription": DISCLAIMER,
    "ContentCreatorName": None,
    "BurnedInAnnotation": "NO",
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "PixelRepresentation": 0,
    "BitsAllocated": 1,
    "BitsStored": 1,
    "HighBit": 0,
}


def segmentation(envelope: Envelope, series: SourceSeries) -> Result | None:
    """None if every segment is empty."""
    placed = [(each, place(each.mask, series.grid)) for each in envelope.findings.segments]
    segments = [segment for segment, mask in placed if mask.slices]
    masks = [mask for _, mask in placed if mask.slices]
    if not masks:
        return None

    seg = envelope.start("seg", SegmentationStorage, _CONSTANTS)
    # Anonymisers drop this. The references to source images then place the frames (PS3.3 A.51.4).
    if series.frame_of_reference_uid:
        seg.FrameOfReferenceUID = series.frame_of_reference_uid
        seg.PositionReferenceIndicator = None
    seg.LossyImageCompression = "01" if series.is_lossy else "00"
    seg.SegmentSequence = [
        _description(number, segment, envelope.version)
        for number, segment in enumerate(segments, 1)
    ]
    seg.SegmentsOverlap = "YES" if any(a.overlaps(b) for a, b in combinations(masks, 2)) else "NO"
    _add_dimensions(seg, envelope.issue.uid("dimensions"))
    instances = series_items(series.instances, "ReferencedInstanceSequence")
    set_sequence(seg, "ReferencedSeriesSequence", instances)
    set_sequence(seg, "SharedFunctionalGroupsSequence", [_shared_groups(series.grid)])

    is_descending = _slice_step_mm(series.grid) < 0
    order = sorted({k for mask in masks for k in mask.slices}, reverse=is_descending)
    frames = [(n, k) for n, mask in enumerate(masks) for k in order if k in mask.slices]
    set_sequence(seg, "PerFrameFunctionalGroupsSequence", _frame_groups(frames, order, series))
    seg.NumberOfFrames = len(frames)
    seg.Rows, seg.Columns = map(int, series.grid.shape[1:])
    seg.add_new("PixelData", "OB", _packed(frames, masks))
    return envelope.seal("seg", seg)


def _description(number: int, segment: Segment, version: str) -> Dataset:
    is_lesion = segment.role in (Role.LESION, Role.DOUBTFUL)
    family = CodedConcept(*codes.ARTIFICIAL_INTELLIGENCE)
    algorithm = AlgorithmIdentificationSequence(PRODUCT, family, version)
    return SegmentDescription(
        number,
        bounded(segment.label) or segment.role.value,
        CodedConcept(*(codes.ABNORMAL_STRUCTURE if is_lesion else codes.TISSUE)),
        CodedConcept(*(codes.LESION if is_lesion else codes.TISSUE)),
        algorithm_type="AUTOMATIC" if segment.automatic else "MANUAL",
        algorithm_identification=algorithm if segment.automatic else None,
        display_color=CIELabColor.from_rgb(*ROLE_COLOURS[segment.role]),
    )


def _add_dimensions(seg: Dataset, uid: str) -> None:
    indices = [
        item(
            DimensionOrganizationUID=uid,
            DimensionIndexPointer=divmod(Tag(keyword), 0x10000),
            FunctionalGroupPointer=divmod(Tag(group), 0x10000),
            DimensionDescriptionLabel=dictionary_description(keyword),
        )
        for keyword, group in _DIMENSIONS.items()
    ]
    set_sequence(seg, "DimensionIndexSequence", indices)
    set_sequence(seg, "DimensionOrganizationSequence", [item(DimensionOrganizationUID=uid)])


def _cosines(grid: Grid) -> np.ndarray:
    """Along a row, then down a column."""
    return (grid.affine[:3, :3] / grid.spacing_mm).T[[2, 1]]


def _slice_step_mm(grid: Grid) -> float:
    """Along the slices' normal, which under gantry tilt is not the direction of the stack."""
    return float(np.cross(*_cosines(grid)) @ grid.affine[:3, 0])


def _decimals(values: np.ndarray) -> str:
    return "\\".join(map(decimal, values.ravel().tolist()))


def _shared_groups(grid: Grid) -> bytes:
    step_mm = decimal(abs(_slice_step_mm(grid)))
    return item(
        PlaneOrientationSequence=item(ImageOrientationPatient=_decimals(_cosines(grid))),
        PixelMeasuresSequence=item(
            PixelSpacing=_decimals(grid.spacing_mm[1:]),
            SliceThickness=step_mm,
            SpacingBetweenSlices=step_mm,
        ),
    )


def _frame_groups(
    frames: Sequence[Frame], order: Sequence[int], series: SourceSeries
) -> list[bytes]:
    ranks = {k: rank for rank, k in enumerate(order, 1)}
    positions = series.grid.to_patient([(k, 0, 0) for k in range(len(series.frames))])
    return [
        item(
            DerivationImageSequence=item(
                DerivationCodeSequence=code(codes.SEGMENTATION),
                SourceImageSequence=frame_item(
                    series.frames[k],
                    PurposeOfReferenceCodeSequence=code(codes.SOURCE_IMAGE),
                    SpatialLocationsPreserved="YES",
                ),
            ),
            FrameContentSequence=item(DimensionIndexValues=(n + 1, ranks[k])),
            PlanePositionSequence=item(ImagePositionPatient=_decimals(positions[k])),
            SegmentIdentificationSequence=item(ReferencedSegmentNumber=n + 1),
        )
        for n, k in frames
    ]


def _packed(frames: Sequence[Frame], masks: Sequence[PlacedMask]) -> bytes:
    """Frames follow each other with no padding (PS3.5 8.1.1), and eight always end on a byte."""
    eights = (frames[start : start + 8] for start in range(0, len(frames), 8))
    planes = ([masks[n].plane(k) for n, k in eight] for eight in eights)
    return b"".join(np.packbits(each, bitorder="little").tobytes() for each in planes)
