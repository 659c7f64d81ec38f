"""Reads the ROIs of a SEG or RTSTRUCT as masks, and places them on images by geometry."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inference.dicom.elements import Buffer
from inference.dicom.header import Header, header_of
from inference.dicom.instance import open_instance
from inference.dicom.roi import Roi
from inference.errors import Decline, NothingDrawn
from inference.imaging.contours.layers import lie_in_slices, paint, share_outside
from inference.imaging.contours.rtstruct import StructureSet
from inference.imaging.contours.segmentation import SegFrames
from inference.imaging.volume import Grid, Volume


@dataclass(frozen=True)
class PlacedRoi:
    """An ROI's mask on one of the images, or the reason why it has none."""

    roi: Roi
    mask: Volume | None  # Not empty
    reason: str = ""  # Why there is no mask, as a clause: "it has no contour"
    target: int = 0  # Which of the targets the mask is on
    share_outside: float = 0.0  # How much of the ROI lies beyond that image
    is_blank: bool = False  # There is no mask because nothing is drawn.


def is_drawn_on(contour: Header, image: Header) -> bool:
    """Return whether a contour object names an image's series as the one it was drawn on."""
    return bool(contour.contour and image.series_uid in contour.contour.referenced_series_uids)


def lies_on(contour: Header, image: Header) -> bool:
    """Return whether a contour's coordinates mean the same places as an image's."""
    frames = contour.contour.frame_of_reference_uids if contour.contour else ()
    if frames and image.frame_of_reference_uid:
        return image.frame_of_reference_uid in frames
    return is_drawn_on(contour, image)


@dataclass(frozen=True, eq=False)
class Target:
    """A series on which ROIs can be placed."""

    headers: Sequence[Header]  # The first is a typical one.
    grid: Grid


def read_rois(
    data: Buffer, targets: Sequence[Target], rois: Sequence[Roi] | None = None
) -> Iterator[PlacedRoi]:
    """Yield each of `rois`, or every ROI, as a mask on the target that it was drawn on.

    Raises `Decline` if the object as a whole cannot be read.
    """
    instance = open_instance(data)
    header = header_of(instance)
    if header.contour is None:
        raise Decline("The object is neither a SEG nor an RTSTRUCT.", "not_a_contour")
    try:
        is_seg = header.modality == "SEG"
        drawing = SegFrames(instance) if is_seg else StructureSet(instance.elements)
    except Decline as why:
        raise Decline(
            f"The {header.modality} cannot be read: {why}. Export it again.", why.code
        ) from why
    named = [one for one in targets if is_drawn_on(header, one.headers[0])]
    for roi in header.contour.rois if rois is None else rois:
        try:
            target = _target_of(roi, drawing, named or targets)
            layers, thickness_mm = drawing.layers(roi.number, target.grid, bool(named))
            mask = paint(layers, thickness_mm, target.grid)
            if not mask.array.any():
                raise Decline("it covers no voxel of the image", "contour_outside_image")
        except Decline as why:
            yield PlacedRoi(roi, None, str(why).rstrip("."), is_blank=isinstance(why, NothingDrawn))
        else:
            yield PlacedRoi(
                roi, mask, "", targets.index(target), share_outside(layers, target.grid)
            )


def _target_of(roi: Roi, drawing: SegFrames | StructureSet, targets: Sequence[Target]) -> Target:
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
    uids, points = drawing.image_uids(roi.number), drawing.points_lps(roi.number)
    return max(
        own,
        key=lambda one: (
            any(header.sop_uid in uids for header in one.headers),
            lie_in_slices(points, one.grid),
        ),
    )
