"""Reads the ROIs of a contour object as masks, and places them on images by geometry."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from inference.dicom.annotations import OUTLINE, AnnotationGraphic, read_marks
from inference.dicom.elements import Buffer
from inference.dicom.header import Header, header_of
from inference.dicom.instance import open_instance
from inference.dicom.roi import Roi
from inference.errors import Decline, NothingDrawn
from inference.imaging.contours.layers import (
    SAME_PLANE_MM,
    distance_from_slices_mm,
    has_skipped_slices,
)
from inference.imaging.contours.outlines import outlined_lesions
from inference.imaging.contours.rtstruct import StructureSet
from inference.imaging.contours.segmentation import SegFrames
from inference.imaging.contours.target import Target
from inference.imaging.volume import Volume


@dataclass(frozen=True)
class PlacedRoi:
    """An ROI's mask on one of the images, or the reason why it has none."""

    roi: Roi
    mask: Volume | None  # It fills the target's grid, and is not empty.
    reason: str = ""  # Why there is no mask, as a clause: "it has no contour"
    target: int = 0  # The index of the target that the mask is on
    share_outside: float = 0.0  # How much of the ROI lies beyond that image
    is_blank: bool = False  # There is no mask because nothing is drawn.
    doubts: tuple[str, ...] = ()  # What was left out of the mask or is ambiguous, as a clause each
    has_skipped_slices: bool = False
    method: str = ""  # How the mask was made, as a clause, if it is not simply what was drawn


def is_drawn_on(contour: Header, image: Header) -> bool:
    """Return whether a contour object names an image's series as the one it was drawn on."""
    return bool(contour.contour and image.series_uid in contour.contour.referenced_series_uids)


def lies_on(contour: Header, image: Header) -> bool:
    """Return whether a contour's coordinates mean the same places as an image's."""
    frames = contour.contour.frame_of_reference_uids if contour.contour else ()
    if frames and image.frame_of_reference_uid:
        return image.frame_of_reference_uid in frames
    return is_drawn_on(contour, image)


def read_rois(
    data: Buffer, targets: Sequence[Target], rois: Sequence[Roi] | None = None
) -> Iterator[PlacedRoi]:
    """Yield each of `rois`, or every ROI, as a mask on the target that it was drawn on.

    Whatever the object holds of an ROI that it does not list is yielded too, without a mask.
    Raises `Decline` if the object as a whole cannot be read.
    """
    instance = open_instance(data)
    header = header_of(instance)
    if header.contour is None:
        raise Decline("The object holds no contour.", "not_a_contour")
    if header.contour.is_annotation:
        yield from read_outlines(read_marks(instance.elements), targets)
        return
    rois = header.contour.rois if rois is None else rois
    named = [one for one in targets if any(is_drawn_on(header, h) for h in one.headers)]
    reader: SegFrames | StructureSet
    try:
        if header.modality == "SEG":
            reader = SegFrames(instance, header, targets, named, [roi.number for roi in rois])
        else:
            reader = StructureSet(instance.elements)
        drawn_numbers = reader.drawn_numbers()
    except Decline as why:
        cause = str(why).rstrip(".")
        raise Decline(
            f"The {header.modality} cannot be read: {cause}. Export it again.", why.code
        ) from why

    listed = Counter(roi.number for roi in header.contour.rois)
    for roi in rois:
        try:
            if listed[roi.number] > 1:
                raise Decline("another ROI has the same number", "contour_damaged")
            target = _target_of(roi, reader, named or targets)
            yield _placed(roi, reader, target, targets.index(target), is_named=bool(named))
        except Decline as why:
            yield PlacedRoi(roi, None, str(why).rstrip("."), is_blank=isinstance(why, NothingDrawn))
    if unlisted := drawn_numbers - listed.keys():
        others = f", like {len(unlisted) - 1} more" if len(unlisted) > 1 else ""
        first = Roi(min(number or 0 for number in unlisted), "")
        yield PlacedRoi(
            first, None, f"it is drawn, but is not among the ROIs that are read{others}"
        )


def read_outlines(
    marks: Iterable[AnnotationGraphic], targets: Sequence[Target]
) -> Iterator[PlacedRoi]:
    """Yield each lesion that marks outline, and then the reasons why any marks are left out."""
    lesions, left_out = outlined_lesions(marks, targets)
    for number, lesion in enumerate(lesions, 1):
        name = lesion.name or (OUTLINE.name if len(lesions) == 1 else f"{OUTLINE.name} {number}")
        roi = replace(OUTLINE, name=name)
        yield PlacedRoi(
            roi, lesion.mask, target=lesion.target, doubts=lesion.doubts, method=lesion.method
        )
    for reason in left_out:
        yield PlacedRoi(OUTLINE, None, reason)


def _placed(
    roi: Roi, reader: SegFrames | StructureSet, target: Target, index: int, is_named: bool
) -> PlacedRoi:
    """Return an ROI on the target with this index. Raises `Decline` if it cannot be read."""
    drawing = reader.drawing(roi.number, target, is_named)
    placed = drawing.placed_on(target.grid)
    if not placed.slices:
        reason = "it covers no voxel of the image"
        return PlacedRoi(roi, None, reason, index, drawing.share_outside(target.grid))
    return PlacedRoi(
        roi,
        placed.whole(),
        target=index,
        share_outside=drawing.share_outside(target.grid),
        doubts=drawing.doubts,
        has_skipped_slices=has_skipped_slices(placed),
    )


def _target_of(roi: Roi, reader: SegFrames | StructureSet, targets: Sequence[Target]) -> Target:
    """Return the target that an ROI was drawn on, by its references or else by its planes.

    Anonymisers break references, and one RTSTRUCT can hold the ROIs of several series.
    """
    own = [
        one
        for one in targets
        if len({roi.frame_of_reference_uid, one.headers[0].frame_of_reference_uid} - {""}) < 2
    ]
    if not own:
        raise Decline("it is in another frame of reference", "other_frame_of_reference")
    if len(own) == 1:
        return own[0]
    uids, points = reader.image_uids(roi.number), reader.points_lps(roi.number)

    def evidence(target: Target) -> tuple[bool, bool, bool]:
        """Tell whether the ROI cites the target's images, lies inside it and lies on its slices."""
        return (
            not uids.isdisjoint(target.images),
            bool(target.grid.contains(points).any()),
            distance_from_slices_mm(points, target.grid) <= SAME_PLANE_MM,
        )

    return max(own, key=evidence)
