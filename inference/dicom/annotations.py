"""Reads what a reader has drawn in an ordinary viewer: in a presentation state, or in an SR.

See PS3.3, section C.10.5 for graphic annotations, and C.18.6 and C.18.9 for an SR's coordinates.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

import numpy as np
from pydicom import uid

from inference.dicom.elements import Elements
from inference.dicom.roi import ContourFacts, Meaning, Roi, distinct_uids, latest_moment
from inference.errors import Decline
from inference.text.words import compact

ANNOTATION_CLASSES = {
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.ColorSoftcopyPresentationStateStorage,
    uid.PseudoColorSoftcopyPresentationStateStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.ExtensibleSRStorage,
}
OUTLINE = Roi(1, "Outlined lesion", kind="Lesion")
"""The one ROI that an annotation object lists. Only its images tell how many lesions it holds."""

MOST_MARKS = 2000
_EVIDENCE = ("CurrentRequestedProcedureEvidenceSequence", "PertinentOtherEvidenceSequence")
_MOST_GRAPHIC_BYTES = 1 << 20
_MOST_DEPTH = 32
_IMAGE_UID = "ReferencedSOPInstanceUID"
_NO_NAMES = ("", "outline", "outlines")  # In an RTSTRUCT, "Outline" would be that of the body.
_TRACKING_IDENTIFIER, _FINDING = "112039", "121071"  # DCM codes
# A freehand stroke counts as closed if it ends this near to its start, as a share of its length.
_CLOSING_GAP, _LEAST_FREEHAND_POINTS = 0.1, 8


class MarkShape(Enum):
    """What the points of a mark stand for."""

    POLYGON = auto()
    CURVE = auto()  # A smooth closed curve runs through them.
    CIRCLE = auto()  # The centre, and a point on the circle
    ELLIPSE = auto()  # The ends of the major axis, and those of the minor axis
    OPEN = auto()  # A ruler, an arrow, or anything else that outlines nothing in one slice


@dataclass(frozen=True, eq=False)
class AnnotationGraphic:
    """One graphic of an annotation object."""

    shape: MarkShape
    points: np.ndarray  # Each is (row, column) with whole numbers at pixel centres, or (x, y, z).
    images: tuple[Elements, ...]  # References to the images that a mark in pixels is on
    frame_of_reference_uid: str  # Of a mark in patient coordinates
    lesion_name: str  # Its label, if that names a lesion


def read_annotation_facts(elements: Elements) -> ContourFacts | None:
    """Return what routing needs to know of a presentation state or an SR.

    Returns None if nothing but points is drawn in it, or only what is labelled as no lesion.
    """
    try:
        marks = list(islice(read_marks(elements), MOST_MARKS))
        series_uids = _marked_series(elements, marked_images(marks)) if marks else ()
    except Decline:  # Most such objects are no input, so damage must not have them refused.
        return None
    frames = dict.fromkeys(mark.frame_of_reference_uid for mark in marks)
    created = max(latest_moment(elements, own) for own in ("PresentationCreation", "Content"))
    facts = ContourFacts((OUTLINE,), tuple(filter(None, frames)), series_uids, created, True)
    return facts if marks else None


def marked_images(marks: Iterable[AnnotationGraphic]) -> set[tuple[str, tuple[float, ...]]]:
    """Return the SOP Instance UID and the frame numbers of each image that has a mark."""
    return {
        (image.text(_IMAGE_UID), image.numbers("ReferencedFrameNumber"))
        for mark in marks
        for image in mark.images
    }


def _marked_series(
    elements: Elements, images: set[tuple[str, tuple[float, ...]]]
) -> tuple[str, ...]:
    """Return the series that hold these images, or else all that the object refers to."""
    studies = (study for keyword in _EVIDENCE for study in elements.items(keyword))
    series = [
        item for one in (elements, *studies) for item in one.items("ReferencedSeriesSequence")
    ]
    sop_uids = {sop_uid for sop_uid, _ in images}
    marked = [
        one
        for one in series
        for keyword in ("ReferencedImageSequence", "ReferencedSOPSequence")
        if sop_uids.intersection(distinct_uids(one.items(keyword), _IMAGE_UID))
    ]
    return distinct_uids(marked or series, "SeriesInstanceUID")


def read_marks(elements: Elements) -> Iterator[AnnotationGraphic]:
    """Yield an object's graphics, except points and those that are labelled as no lesion."""
    yield from _presentation_marks(elements)
    yield from _report_marks(elements, elements, (), depth=0)


def _presentation_marks(state: Elements) -> Iterator[AnnotationGraphic]:
    """Yield the graphics of a presentation state."""
    series = state.items("ReferencedSeriesSequence")
    all_images = tuple(image for one in series for image in one.items("ReferencedImageSequence"))
    groups = {
        group.integer("GraphicGroupID"): group.text("GraphicGroupLabel")
        for group in state.items("GraphicGroupSequence")
    }
    areas = {
        sop_uid: area
        for area in state.items("DisplayedAreaSelectionSequence")
        for sop_uid in distinct_uids(area.items("ReferencedImageSequence"), _IMAGE_UID) or [""]
    }
    for annotation in state.items("GraphicAnnotationSequence"):
        images = tuple(annotation.items("ReferencedImageSequence")) or all_images
        graphics = list(annotation.items("GraphicObjectSequence"))
        # A text can only be told to belong to a graphic if there is no other.
        texts = annotation.items("TextObjectSequence") if len(graphics) == 1 else ()
        shared = [
            *(text.text("UnformattedTextValue") for text in texts),
            annotation.text("GraphicLayer"),
        ]
        for graphic in graphics:
            group = groups.get(graphic.integer("GraphicGroupID"), "")
            labels = [graphic.text("TrackingID"), group, *shared]
            points = _coordinates(graphic, 2)
            if graphic.text("GraphicAnnotationUnits") != "DISPLAY":
                yield from _mark(graphic, points[:, ::-1] - 0.5, labels, images)
                continue
            # A mark on several images is taken as the first of them shows it.
            area = areas.get(images[0].text(_IMAGE_UID) if images else "") or areas.get("")
            yield from _mark(graphic, _from_display(points, state, area), labels, images)


def _from_display(points: np.ndarray, state: Elements, area: Elements | None) -> np.ndarray:
    """Return fractions of the displayed area as rows and columns, or NaN if the area is unknown.

    The image is turned clockwise and then flipped before it is displayed (PS3.3, section C.10.6).
    """
    keywords = ("DisplayedAreaTopLeftHandCorner", "DisplayedAreaBottomRightHandCorner")
    corners = [area.numbers(keyword) if area else () for keyword in keywords]
    if any(len(corner) != 2 for corner in corners):
        return np.full_like(points, np.nan)
    x, y = points.T
    if state.text("ImageHorizontalFlip") == "Y":
        x = 1 - x
    for _ in range((state.integer("ImageRotation") or 0) // 90 % 4):
        x, y = y, 1 - x
    # The corners are the area's outermost pixels, counted from 1.
    low, high = np.min(corners, axis=0)[::-1] - 1.5, np.max(corners, axis=0)[::-1] - 0.5
    return low + np.column_stack([y, x]) * (high - low)


def _report_marks(
    item: Elements, root: Elements, labels: Sequence[str], depth: int
) -> Iterator[AnnotationGraphic]:
    """Yield the regions in and under a content item of an SR. `labels` are those of its group."""
    children = list(item.items("ContentSequence")) if depth < _MOST_DEPTH else []
    if item.text("ValueType") == "SCOORD":
        sources = (_by_value(child, root).item("ReferencedSOPSequence") for child in children)
        images = tuple(one for one in sources if _IMAGE_UID in one)
        yield from _mark(item, _coordinates(item, 2)[:, ::-1] - 0.5, labels, images)
    elif item.text("ValueType") == "SCOORD3D":
        yield from _mark(item, _coordinates(item, 3), labels, ())
    else:
        own = [
            child.text("TextValue") or child.item("ConceptCodeSequence").text("CodeMeaning")
            for child in children
            if child.item("ConceptNameCodeSequence").text("CodeValue")
            in (_TRACKING_IDENTIFIER, _FINDING)
        ]
        for child in children:
            yield from _report_marks(child, root, own or labels, depth + 1)


def _by_value(item: Elements, root: Elements) -> Elements:
    """Return a content item, or the one that it refers to by its position in the tree."""
    path = item.numbers("ReferencedContentItemIdentifier")
    found = root if path else item
    for position in path[1:]:
        found = next(islice(found.items("ContentSequence"), max(int(position) - 1, 0), None), item)
    return found


def _coordinates(graphic: Elements, dimensions: int) -> np.ndarray:
    """Return a graphic's points, one in each row. They are NaN if its GraphicData is damaged."""
    raw = graphic.raw("GraphicData", _MOST_GRAPHIC_BYTES)
    if not raw or len(raw) % (4 * dimensions) or len(raw) == _MOST_GRAPHIC_BYTES:
        return np.full((2, dimensions), np.nan)
    return np.frombuffer(raw, f"{graphic.syntax.order}f4").astype(float).reshape(-1, dimensions)


def _mark(
    graphic: Elements, points: np.ndarray, labels: Iterable[str], images: tuple[Elements, ...]
) -> Iterator[AnnotationGraphic]:
    """Yield a graphic as a mark, unless it is a point or a label says that it is no lesion."""
    kind, labels = (
        graphic.text("GraphicType").upper(),
        [one for one in labels if compact(one) not in _NO_NAMES],
    )
    if kind in ("POINT", "MULTIPOINT") or any(
        Roi(0, label, OUTLINE.kind).meaning() is Meaning.OTHER for label in labels
    ):
        return
    name = next((label for label in labels if Roi(0, label).meaning() is Meaning.LESION), "")
    frame_of_reference = graphic.text("ReferencedFrameOfReferenceUID")
    yield AnnotationGraphic(_shape(kind, points), points, images, frame_of_reference, name)


def _shape(kind: str, points: np.ndarray) -> MarkShape:
    """Return what the points of a graphic with this GraphicType stand for."""
    if (kind, len(points)) in (("CIRCLE", 2), ("ELLIPSE", 4)):
        return MarkShape[kind]
    if kind not in ("POLYLINE", "POLYGON", "INTERPOLATED") or not np.isfinite(points).all():
        return MarkShape.OPEN
    gap = np.linalg.norm(points[0] - points[-1])
    length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    is_freehand = len(points) >= _LEAST_FREEHAND_POINTS and gap < _CLOSING_GAP * length
    corners = len(points) - (gap == 0)
    if corners < 3 or not length or not (kind == "POLYGON" or gap == 0 or is_freehand):
        return MarkShape.OPEN
    return MarkShape.CURVE if kind == "INTERPOLATED" else MarkShape.POLYGON
