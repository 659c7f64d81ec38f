"""Presentation states and SRs with a reader's marks, as highdicom writes them."""

from copy import deepcopy
from typing import NamedTuple

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from skimage.measure import find_contours

_TYPE_2 = ("PatientBirthDate", "PatientSex", "StudyID", "AccessionNumber", "ReferringPhysicianName")


class Graphic(NamedTuple):
    index: int  # Of its slice
    points: np.ndarray  # As (column, row), from the outer corner of the first pixel
    kind: str = "POLYLINE"
    label: str | None = None


def traced(mask, slices, label=None):
    """Return the outlines of a mask on some of its slices."""
    return [
        Graphic(index, outline[:, ::-1] - 0.5, label=label)
        for index in slices
        for outline in find_contours(np.pad(mask[index], 1), 0.5)
    ]


def _completed(images):
    images = deepcopy(images)
    for image in images:
        image.RescaleSlope, image.RescaleIntercept = 1, 0  # A state has one scale for all images.
        for keyword in _TYPE_2:
            image.setdefault(keyword, "")
    return images


def _identity(number):
    return {
        "series_instance_uid": f"1.2.3.{number}",
        "series_number": 900,
        "sop_instance_uid": f"1.2.3.{number}.1",
        "instance_number": 1,
        "manufacturer": "A viewer",
    }


def presentation_state(images, graphics, units="PIXEL", number=1):
    """Return a GSPS of images, which are in the order of their slices."""
    images, layer = _completed(images), hd.pr.GraphicLayer("LAYER", 1)
    annotations = []
    for one in graphics:
        tracking = {"tracking_id": one.label, "tracking_uid": "1.2.9"} if one.label else {}
        drawn = hd.pr.GraphicObject(one.kind, np.array(one.points, float), units, **tracking)
        annotations.append(
            hd.pr.GraphicAnnotation([images[one.index]], layer, graphic_objects=[drawn])
        )
    return hd.pr.GrayscaleSoftcopyPresentationState(
        images,
        **_identity(number),
        manufacturer_model_name="Viewer",
        software_versions="1",
        device_serial_number="1",
        content_label="MARKS",
        graphic_annotations=annotations,
        graphic_layers=[layer],
    )


def region_report(images, graphics, in_patient=False):
    """Return a measurement report with a group for each graphic, as OHIF makes them."""
    images, groups = _completed(images), []
    for number, one in enumerate(graphics):
        image, points = images[one.index], np.array(one.points, float)
        if in_patient:
            points = hd.spatial.ImageToReferenceTransformer.for_image(image)(points)
            kind = one.kind.replace("POLYLINE", "POLYGON")
            region = hd.sr.ImageRegion3D(kind, points, image.FrameOfReferenceUID)
        else:
            source = hd.sr.SourceImageForRegion.from_source_image(image)
            region = hd.sr.ImageRegion(one.kind, points, source)
        tracking = hd.sr.TrackingIdentifier(f"1.2.9.{number}", one.label or "Tools:FreehandROI")
        groups.append(hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(tracking, region))
    reader = hd.sr.ObserverContext(
        codes.DCM.Person, hd.sr.PersonObserverIdentifyingAttributes("Reader^One")
    )
    report = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(reader), codes.SCT.ImagingProcedure, groups
    )
    return hd.sr.Comprehensive3DSR(images, report, **_identity(2))
