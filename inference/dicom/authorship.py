"""Tells a SEG or RTSTRUCT that this product wrote from one that a reader has edited.

UIDs can't tell them apart: a PACS gives our objects new ones, and some editors keep all our tags.
So each of our objects has a digest of its own contours as its label, and any edit breaks the match.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum

import numpy as np
import xxhash

from inference.dicom.elements import Elements
from inference.dicom.frames import frame_views
from inference.dicom.instance import Instance
from inference.dicom.pixels import stored_frames
from inference.errors import Decline

OUR_MODEL_NAME = "dicom-node"
"""The ManufacturerModelName of all our results."""
BLANK_LABEL = "DN_0000000000000"
"""Has the form of a digest label. The 16 characters are as many as a label can hold."""

_LABEL = re.compile("DN_[0-9A-F]{13}")
_MOST_PIXELS = 2**33  # Ours have fewer, so a larger SEG is not worth decoding.
_MOST_CONTOUR_BYTES = 1 << 24
# The segments of a PET's SEG in release 0.1.0, which wrote no digest, each with its CIELab colour
_FIRST_RELEASE_COLOURS = {
    "Counted lesions": (39050, 49001, 49511),
    "Set aside as physiological": (40112, 34697, 17357),
    "Doubtful, counted": (58665, 31246, 54391),
    "Doubtful, not counted": (58665, 31246, 54391),
}


class Authorship(StrEnum):
    """Whose work the contours of a SEG or RTSTRUCT are."""

    READER = "reader"  # Another program wrote the object, or edited one of ours.
    OURS = "ours"
    # It has the tags of a PET's SEG by release 0.1.0. Only its pixels can show an edit.
    PERHAPS_OURS = "perhaps ours"


def authorship_of(instance: Instance) -> Authorship:
    """Return who made a SEG or RTSTRUCT. Its pixels are read only if it has a digest label."""
    elements = instance.elements
    label = elements.text("ContentLabel") or elements.text("StructureSetLabel")
    try:
        if _LABEL.fullmatch(label):
            return Authorship.OURS if label == digest_label(instance) else Authorship.READER
        return Authorship.PERHAPS_OURS if _has_first_release_tags(elements) else Authorship.READER
    except Decline:  # Loading meets the same damage later, and reports it.
        return Authorship.READER


def digest_label(instance: Instance) -> str:
    """Return a label that identifies the names and shapes of a SEG's or RTSTRUCT's regions.

    It does not depend on UIDs, the patient, the transfer syntax or the order of frames. Stored
    objects carry such labels, so what enters the digest must never change.
    """
    is_seg = "SegmentSequence" in instance.elements
    regions = _segments(instance) if is_seg else _structures(instance.elements)
    content = json.dumps(sorted((name, sorted(planes)) for name, planes in regions))
    return f"DN_{xxhash.xxh3_64_hexdigest(content.encode()).upper()}"[: len(BLANK_LABEL)]


def _segments(instance: Instance) -> Iterator[tuple[str, list[str]]]:
    """Yield each segment's label, with a digest of each plane that holds a part of it."""
    elements = instance.elements
    views = list(frame_views(elements))
    frame_pixels = (elements.integer("Rows") or 0) * (elements.integer("Columns") or 0)
    if len(views) * frame_pixels > _MOST_PIXELS:
        raise Decline("The SEG is larger than any of ours.", "too_large")
    planes: dict[int | None, list[str]] = defaultdict(list)
    for view, frame in zip(views, stored_frames(instance, range(len(views))), strict=True):
        if len(inside := np.flatnonzero(frame != 0)):
            position = _tenths_of_mm(view.numbers("ImagePositionPatient"))
            planes[view.integer("ReferencedSegmentNumber")].append(_digest(position, inside))
    for segment in elements.items("SegmentSequence"):
        yield segment.text("SegmentLabel"), planes[segment.integer("SegmentNumber")]


def _structures(elements: Elements) -> Iterator[tuple[str, list[str]]]:
    """Yield each ROI's name, with a digest of each of its polygons."""
    polygons: dict[int | None, list[str]] = defaultdict(list)
    for roi in elements.items("ROIContourSequence"):
        for contour in roi.items("ContourSequence"):
            values = contour.raw("ContourData", _MOST_CONTOUR_BYTES).rstrip(b"\0").split(b"\\")
            try:
                points = _tenths_of_mm(np.array(values, float))
            except ValueError:
                raise Decline("The ContourData is damaged.", "damaged") from None
            polygons[roi.integer("ReferencedROINumber")].append(_digest(points))
    for roi in elements.items("StructureSetROISequence"):
        yield roi.text("ROIName"), polygons[roi.integer("ROINumber")]


def _tenths_of_mm(coordinates_mm: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """Round coordinates, so that a program may write them with other digits.

    The odd offset keeps round numbers, such as 12.35, away from the borders between two results.
    """
    return np.floor(np.multiply(coordinates_mm, 10) + 0.4637)


def _digest(*arrays: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(array.astype("<f8").tobytes() for array in arrays))


def _has_first_release_tags(elements: Elements) -> bool:
    """Return whether a SEG's segments are described as 0.1.0 described a PET's automatic ones.

    A segment that was renamed keeps its colour, and so no longer fits.
    """
    if elements.text("ManufacturerModelName") != OUR_MODEL_NAME:
        return False
    segments = list(elements.items("SegmentSequence"))
    numbers = {view.integer("ReferencedSegmentNumber") for view in frame_views(elements)}
    return numbers == set(range(1, len(segments) + 1)) and all(
        segment.numbers("RecommendedDisplayCIELabValue")
        == _FIRST_RELEASE_COLOURS.get(segment.text("SegmentLabel"))
        and segment.text("SegmentAlgorithmType") == "AUTOMATIC"
        for segment in segments
    )
