"""Writes segments as a BINARY Segmentation on the grid of their source series (PS3.3 A.51)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from highdicom import AlgorithmIdentificationSequence
from highdicom.color import CIELabColor
from highdicom.seg import Segmentation, SegmentDescription
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.charset import default_encoding
from pydicom.uid import PositronEmissionTomographyImageStorage

from inference.dicom.authorship import BLANK_LABEL
from inference.findings import AlgorithmType
from inference.imaging.volume import Grid, PlacedMask
from reporting.colours import ROLE_COLOURS
from reporting.dicom import codes
from reporting.dicom.encoding import code, decimal, item, set_sequence
from reporting.dicom.envelope import Envelope
from reporting.dicom.references import SourceSeries, frame_item, series_items
from reporting.dicom.segments import PlacedSegment
from reporting.strings import bounded
from reporting.values import PRODUCT, Result, review_notice

_STAND_IN_UID = "2.25.1"
# highdicom requires these of a source image. `Envelope.seal` writes the true values.
_IDENTITY_KEYWORDS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_LEAST_COLUMNS = 8  # highdicom packs a frame's bits only if they fill a byte.


def segmentation(
    envelope: Envelope, series: SourceSeries, segments: Sequence[PlacedSegment]
) -> Result:
    """Return the SEG of at least one segment.

    highdicom compares every pixel of every slice with every segment, which takes seconds for a
    whole body with many lesions. So it gets only the slices that hold a segment, each shrunk to
    one pixel for each segment, and the true pixels replace those once it has laid out the frames.
    """
    slices = sorted({index for each in segments for index in each.mask.slices})
    present = np.zeros((len(slices), 1, max(len(segments), _LEAST_COLUMNS)), np.uint16)
    for each in segments:
        present[np.isin(slices, list(each.mask.slices)), 0, each.number - 1] = each.number
    arguments = envelope.arguments("seg")
    del arguments["study_instance_uid"]
    seg = Segmentation(
        _stand_ins(series.grid, slices, present.shape[2]),
        present,
        "BINARY",
        [_description(each, envelope) for each in segments],
        content_label=BLANK_LABEL,
        content_description=review_notice(envelope.findings, briefly=True),
        **arguments,
    )
    frames = _frames(seg)
    _refer_to_source(seg, frames, series)
    seg.Rows, seg.Columns = map(int, series.grid.shape[1:])
    seg.add_new("PixelData", "OB", _packed([(segments[n - 1].mask, k) for n, k in frames]))
    seg.BurnedInAnnotation = "NO"
    for dimension in (*seg.DimensionOrganizationSequence, *seg.DimensionIndexSequence):
        dimension.DimensionOrganizationUID = envelope.issue.uid("dimensions")  # Not a random one
    return envelope.seal("seg", seg)


def _stand_ins(grid: Grid, slices: Sequence[int], columns: int) -> list[Dataset]:
    """Return an image for each slice, which has its geometry and whose UID ends with its index.

    The real images would cost time to parse, and highdicom refuses many that scanners write.
    """
    cosines = (grid.affine[:3, :3] / grid.spacing_mm).T[[2, 1]]
    # Under gantry tilt, the slices' normal is not the direction in which they are stacked.
    step_mm = decimal(abs(np.cross(*cosines) @ grid.affine[:3, 0]))
    common = Dataset()
    for keyword in _IDENTITY_KEYWORDS:
        setattr(common, keyword, "")
    common.SOPClassUID, common.Modality = PositronEmissionTomographyImageStorage, "PT"
    common.StudyInstanceUID = common.SeriesInstanceUID = common.FrameOfReferenceUID = _STAND_IN_UID
    common.Rows, common.Columns = 1, columns
    common.ImageOrientationPatient = [decimal(value) for value in cosines.ravel()]
    common.PixelSpacing = [decimal(mm) for mm in grid.spacing_mm[1:]]
    common.SliceThickness = common.SpacingBetweenSlices = step_mm
    images = []
    for index in slices:
        image = Dataset(dict(common.items()))
        image.SOPInstanceUID = f"{_STAND_IN_UID}.{index}"
        image.ImagePositionPatient = [decimal(mm) for mm in grid.to_patient((index, 0, 0))]
        images.append(image)
    return images


def _description(placed: PlacedSegment, envelope: Envelope) -> SegmentDescription:
    """Describe a segment: its name, what it outlines, its colour and how it was made."""
    algorithm = placed.segment.algorithm
    identification = AlgorithmIdentificationSequence(
        bounded(algorithm.name) or PRODUCT,
        CodedConcept(*(algorithm.family or codes.UNKNOWN)),
        (bounded(algorithm.version) or "unknown") if algorithm.name else envelope.version,
    )
    is_manual = algorithm.type is AlgorithmType.MANUAL
    category, property_type = placed.category_and_type
    description = SegmentDescription(
        placed.number,
        placed.label,
        CodedConcept(*category),
        CodedConcept(*property_type),
        algorithm_type=algorithm.type.value,
        algorithm_identification=None if is_manual else identification,
        tracking_id=placed.label,
        tracking_uid=envelope.issue.uid("tracking", placed.segment.label),
        display_color=CIELabColor.from_rgb(*ROLE_COLOURS[placed.segment.role]),
    )
    if not algorithm.family:  # The sequence is optional, but would have to name a family.
        description.pop("SegmentationAlgorithmIdentificationSequence", None)
    return description


def _frames(seg: Dataset) -> list[tuple[int, int]]:
    """Return the segment's number and the slice's index of each frame that highdicom made."""
    shared = seg.SharedFunctionalGroupsSequence[0]
    # highdicom names a lone segment once for all frames, but simple readers look in each frame.
    lone = shared.pop("SegmentIdentificationSequence", None)
    frames = []
    for frame in seg.PerFrameFunctionalGroupsSequence:
        if lone:
            frame.add(lone)
        number = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        stand_in = frame.DerivationImageSequence[0].SourceImageSequence[0]
        index = stand_in.ReferencedSOPInstanceUID.rpartition(".")[2]
        frames.append((number, int(index)))
    return frames


def _refer_to_source(seg: Dataset, frames: Sequence[tuple[int, int]], series: SourceSeries) -> None:
    """Replace each reference to a stand-in with one to the real image, or frame of an image."""
    for frame, (_, index) in zip(seg.PerFrameFunctionalGroupsSequence, frames, strict=True):
        image = frame_item(
            series.frames[index],
            PurposeOfReferenceCodeSequence=code(codes.SOURCE_IMAGE),
            SpatialLocationsPreserved="YES",
        )
        derivation = item(
            DerivationCodeSequence=code(codes.SEGMENTATION), SourceImageSequence=image
        )
        set_sequence(frame, "DerivationImageSequence", [derivation])
        frame.set_original_encoding(False, True, default_encoding)  # Or pydicom parses it again.
    del seg.SourceImageSequence
    instances = series_items(series.instances, "ReferencedInstanceSequence")
    set_sequence(seg, "ReferencedSeriesSequence", instances)
    seg.LossyImageCompression = "01" if series.is_lossy else "00"
    # Some anonymisers drop this UID. The references alone then place the frames (PS3.3 A.51.4).
    del seg.FrameOfReferenceUID
    if series.frame_of_reference_uid:
        seg.FrameOfReferenceUID = series.frame_of_reference_uid
    else:
        del seg.PositionReferenceIndicator


def _packed(frames: Sequence[tuple[PlacedMask, int]]) -> bytes:
    """Return the PixelData of frames, each of which is given as a mask and a slice's index.

    Frames follow each other with no padding (PS3.5 8.1.1), but eight always end on a whole byte.
    """
    eights = (frames[start : start + 8] for start in range(0, len(frames), 8))
    planes = ([mask.plane(index) for mask, index in eight] for eight in eights)
    return b"".join(np.packbits(each, bitorder="little").tobytes() for each in planes)
