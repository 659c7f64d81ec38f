"""The ROIs of a SEG or RTSTRUCT as masks, placed by geometry."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inference.errors import Decline
from inference.imaging.elements import Buffer
from inference.imaging.header import Header, header_of
from inference.imaging.instance import open_instance
from inference.imaging.roi import Roi
from inference.imaging.rtstruct import StructureSet
from inference.imaging.segmentation import Segmentation
from inference.imaging.volume import Grid, Volume


@dataclass(frozen=True)
class Outcome:
    roi: Roi
    mask: Volume | None  # Not empty
    reason: str = ""  # Why there is no mask, as a clause: "it has no contour"


def is_drawn_on(contour: Header, image: Header) -> bool:
    return bool(contour.contour and image.series_uid in contour.contour.referenced_series_uids)


def lies_on(contour: Header, image: Header) -> bool:
    """Whether the contour's coordinates mean the same places as the image's."""
    frames = contour.contour.frame_of_reference_uids if contour.contour else ()
    if frames and image.frame_of_reference_uid:
        return image.frame_of_reference_uid in frames
    return is_drawn_on(contour, image)


def image_for(contour: Header, images: Mapping[str, Header]) -> str | None:
    """The key of the image that it was drawn on, or else of the first that it lies on."""
    keys = [key for key, image in images.items() if lies_on(contour, image)]
    return max(keys, key=lambda key: is_drawn_on(contour, images[key]), default=None)


def read_rois(
    data: Buffer, image: Header, grid: Grid, rois: Sequence[Roi] | None = None
) -> Iterator[Outcome]:
    """An outcome for each of `rois`, or for every ROI, on the `grid` of the series of `image`.

    Raises `Decline` if the object as a whole cannot be read.
    """
    instance = open_instance(data)
    header = header_of(instance)
    if header.contour is None:
        raise Decline("The object is neither a SEG nor an RTSTRUCT.")
    try:
        is_seg = header.modality == "SEG"
        drawing = Segmentation(instance) if is_seg else StructureSet(instance.elements)
    except Decline as why:
        raise Decline(f"The {header.modality} cannot be read: {why}. Export it again.") from why
    for roi in header.contour.rois if rois is None else rois:
        try:
            if len({roi.frame_of_reference_uid, image.frame_of_reference_uid} - {""}) > 1:
                raise Decline("it is in another frame of reference")
            mask = drawing.mask(roi.number, grid, is_drawn_on(header, image))
            if not mask.array.any():
                raise Decline("it covers no voxel of the image")
        except Decline as why:
            yield Outcome(roi, None, str(why).rstrip("."))
        else:
            yield Outcome(roi, mask)
