"""Writes synthetic contours as a reader's tool would."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset, uid

from dicom_node.demo.protocols import Attributes
from inference.case import Contour
from inference.imaging.volume import Volume, bounding_box


def structure_set(contours: Sequence[Contour], images: Sequence[Dataset]) -> Attributes:
    """Return the attributes that make an RTSTRUCT of contours drawn on these slices."""
    first = images[0]
    numbered = list(enumerate(contours, 1))
    series = {
        "SeriesInstanceUID": first.SeriesInstanceUID,
        "ContourImageSequence": [_reference(image) for image in images],
    }
    study = {
        "ReferencedSOPClassUID": "1.2.840.10008.3.1.2.3.1",  # Detached Study Management
        "ReferencedSOPInstanceUID": first.StudyInstanceUID,
        "RTReferencedSeriesSequence": [series],
    }
    return {
        "SOPClassUID": uid.RTStructureSetStorage,
        "Modality": "RTSTRUCT",
        "OperatorsName": "",
        "StructureSetLabel": "Lesions",
        "ReferencedFrameOfReferenceSequence": [
            {"FrameOfReferenceUID": first.FrameOfReferenceUID, "RTReferencedStudySequence": [study]}
        ],
        "StructureSetROISequence": [
            {
                "ROINumber": number,
                "ReferencedFrameOfReferenceUID": first.FrameOfReferenceUID,
                "ROIName": contour.name,
                "ROIGenerationAlgorithm": "MANUAL",
            }
            for number, contour in numbered
        ],
        "ROIContourSequence": [
            {"ReferencedROINumber": number, "ContourSequence": _outlines(contour.mask, images)}
            for number, contour in numbered
        ],
        "RTROIObservationsSequence": [
            {
                "ObservationNumber": number,
                "ReferencedROINumber": number,
                "RTROIInterpretedType": "GTV",
                "ROIInterpreter": "",
            }
            for number, _ in numbered
        ],
    }


def _reference(image: Dataset) -> Attributes:
    """Return the attributes of a sequence item that refers to an image."""
    return {
        "ReferencedSOPClassUID": image.SOPClassUID,
        "ReferencedSOPInstanceUID": image.SOPInstanceUID,
    }


def _outlines(mask: Volume, images: Sequence[Dataset]) -> list[Attributes]:
    """Trace a mask's edges on each slice, as the items of a ContourSequence."""
    from skimage.measure import find_contours

    box = bounding_box(mask.array)
    part = mask.crop(box)
    outlines = []
    for index, (plane, image) in enumerate(zip(part.array, images[box[0]], strict=True)):
        for ring in find_contours(np.pad(plane, 1), 0.5):
            points = part.grid.to_patient(np.insert(ring[:-1] - 1, 0, index, axis=1))
            outlines.append(
                {
                    "ContourImageSequence": [_reference(image)],
                    "ContourGeometricType": "CLOSED_PLANAR",
                    "NumberOfContourPoints": len(points),
                    "ContourData": points.round(4).ravel().tolist(),
                }
            )
    return outlines


def segmentation(contours: Sequence[Contour], images: Sequence[Dataset]) -> Dataset:
    """Return a binary SEG of contours drawn on these slices. The caller sets its UIDs and dates."""
    import highdicom as hd
    from pydicom.sr.codedict import codes

    descriptions = [
        hd.seg.SegmentDescription(
            number,
            contour.name,
            codes.SCT.MorphologicallyAbnormalStructure,
            codes.SCT.Lesion,
            "MANUAL",
        )
        for number, contour in enumerate(contours, 1)
    ]
    return hd.seg.Segmentation(
        source_images=images,
        pixel_array=np.stack([contour.mask.array for contour in contours], axis=-1),
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        series_instance_uid=hd.UID(),
        series_number=1,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=images[0].Manufacturer,
        manufacturer_model_name=images[0].ManufacturerModelName,
        software_versions="1",
        device_serial_number="1",
    )
