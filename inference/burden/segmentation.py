"""The SUV 4.0 method (Boellaard, J Nucl Med 2024;65:1343), with the reader's part automated."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from inference.errors import Decline
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.physiology.anatomy import Anatomy, OrganUptake, examine

SPECK_ML = 0.7  # Outlining smaller shreds of an organ would only clutter the picture.
MOST_AVID_ML = 25_000  # Twice the largest tumour burdens, organs included


@dataclass(frozen=True)
class TumourMask:
    """The lesions that the threshold finds, and the organ uptake that is shown beside them."""

    lesions: Voxels
    regions: tuple[OrganUptake, ...]
    anatomy: Anatomy

    def union(self, *, doubtful: bool, counted: bool) -> Voxels:
        """Return the voxels of all regions that are, or are not, doubtful and counted."""
        chosen = [r.voxels for r in self.regions if (r.doubtful, r.counted) == (doubtful, counted)]
        return joined(self.lesions, chosen)


def segment(pet: Volume, suv_threshold: float, min_lesion_ml: float) -> TumourMask:
    """Find the avid components that are large enough to count and are not normal uptake.

    `pet` is in SUV, with its axes as `Volume.reoriented` leaves them. Raises `Decline`.
    """
    _refuse_an_impossible_scale(pet, suv_threshold)
    anatomy = examine(pet, suv_threshold, min_lesion_ml)
    avid = Voxels.at_least(pet, suv_threshold)
    uncounted = joined(avid, [region.voxels for region in anatomy.uptake if not region.counted])
    lesions = (avid - uncounted).without_specks(min_lesion_ml)
    specks = avid - avid.without_specks(min(min_lesion_ml, SPECK_ML))
    regions = []
    for region in anatomy.uptake:
        voxels = region.voxels - specks
        if region.counted:
            voxels -= voxels - lesions
        if region.doubtful:
            voxels = voxels.without_specks(min_lesion_ml)
        if len(voxels):
            regions.append(replace(region, voxels=voxels))
    return TumourMask(lesions, tuple(regions), anatomy)


def joined(like: Voxels, parts: list[Voxels]) -> Voxels:
    """Return the union of `parts`, which lie on the grid of `like`."""
    return Voxels(np.unique(np.concatenate([like.flat[:0], *(p.flat for p in parts)])), like.grid)


def _refuse_an_impossible_scale(pet: Volume, suv_threshold: float) -> None:
    """Raise `Decline` if more of the scan is avid than any patient's could be."""
    avid_voxels = sum(np.count_nonzero(plane >= suv_threshold) for plane in pet.array)
    avid_ml = avid_voxels * pet.grid.voxel_ml
    if avid_ml > MOST_AVID_ML:
        raise Decline(
            f"{avid_ml / 1000:.0f} litres of the scan have an SUV of {suv_threshold:g} or more, "
            "which no patient has. Correct the dose, weight or injection time, and send it again.",
            "impossible_suv",
        )
