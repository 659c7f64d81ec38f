"""Chooses among the slabs of an MR series whose slices lie at several angles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from inference.dicom.header import Header, read_header
from inference.dicom.series import Series, describe
from inference.dicom.stacks import main_slices
from inference.errors import Decline
from inference.imaging.contours.masks import lies_on, read_rois
from inference.imaging.contours.target import Target
from inference.imaging.reader import Image, Read, read_image
from inference.routing.manifest import ContourObject

_MOST_SLABS = 32
_LEAST_SLAB_SLICES = 2  # A single slice at another angle is a localizer.


def slab_with_lesions(
    image: Image, contours: Sequence[ContourObject], read: Read, lesion_names: Sequence[str]
) -> Image:
    """Return the slab of an image's series in which most of the contours' lesions lie.

    `image` is the series' largest slab. It is returned as it is if the series has no other.
    """
    slabs = list(_slabs(image.series.headers)) if has_several_slabs(image) else []
    if len(slabs) < 2:
        return image
    targets = [Target(slab.headers, slab.grid) for slab in slabs if slab.grid]
    votes: Counter[int] = Counter()
    for contour in contours:
        data = read(contour.sop_uid)
        header = read_header(data)
        if header.contour and lies_on(header, image.series.header):
            with suppress(Decline):  # The reading of the contours reports it.
                found = read_rois(data, targets, header.contour.lesions(lesion_names))
                votes.update(one.target for one in found if one.mask)
    if not votes:
        return image
    chosen = read_image(slabs[max(range(len(slabs)), key=votes.__getitem__)].sop_uids, read)
    # It keeps the headers of the other slabs, as the largest slab's image does.
    headers = {one.sop_uid: one for one in (*chosen.series.headers, *image.series.headers)}
    series = replace(chosen.series, headers=tuple(headers.values()))
    note = f"Its slices lie at {len(slabs)} angles. Used those that hold the lesion."
    return replace(chosen, parts=(series,), notes=(note, *chosen.notes))


def has_several_slabs(image: Image) -> bool:
    """Return whether an image's series has more than a stray frame at another angle."""
    return main_slices(image.series.headers)[1] >= _LEAST_SLAB_SLICES


def _slabs(headers: Sequence[Header]) -> Iterator[Series]:
    """Yield each set of a series' instances that is a volume of its own, the largest first."""
    for _ in range(_MOST_SLABS):
        sop_uids = {one.header.sop_uid for one in main_slices(headers)[0]}
        if not sop_uids:
            return
        (slab,) = describe(header for header in headers if header.sop_uid in sop_uids)
        if slab.grid and slab.grid.shape[0] >= _LEAST_SLAB_SLICES:
            yield slab
        headers = [header for header in headers if header.sop_uid not in sop_uids]
