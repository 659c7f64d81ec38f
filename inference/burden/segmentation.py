"""The automatic mask: the SUV 4.0 method (Boellaard, J Nucl Med 2024;65:1343), or a segmenter's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.burden.settings import Thresholds
from inference.errors import Decline
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.physiology.anatomy import Anatomy, OrganUptake, examine

MOST_AVID_ML = 25_000  # Twice the largest tumour burdens, organs included
SPILL_MM = 10.0  # How far a hot organ's uptake reaches beyond its outline on a CT
UNMARKED = "a missed lesion"
LESION_EDGES = "edges of lesions"


@dataclass(frozen=True)
class TumourMask:
    """A verdict on each avid voxel. Those in neither `lesions` nor `regions` form small foci."""

    avid: Voxels  # All that the report must mention
    lesions: Voxels
    regions: tuple[OrganUptake, ...] = ()  # Those that are counted are parts of `lesions`.
    anatomy: Anatomy | None = None  # None where no organ rules apply

    @cached_property
    def normal_uptake(self) -> Voxels:
        """The voxels that are set aside, beyond doubt, as the uptake of organs."""
        sure = (r for r in self.regions if not (r.doubtful or r.counted))
        return Voxels.union((r.voxels for r in sure if r.organ != LESION_EDGES), self.avid.grid)

    def union(self, *, doubtful: bool, counted: bool) -> Voxels:
        """Return the voxels of all regions that are, or are not, doubtful and counted."""
        chosen = (r.voxels for r in self.regions if (r.doubtful, r.counted) == (doubtful, counted))
        return Voxels.union(chosen, self.avid.grid)


def segment(pet: Volume, suv_threshold: float, min_lesion_ml: float) -> TumourMask:
    """Find the avid components of an FDG PET that are large enough and are not normal uptake.

    `pet` is in SUV, with its axes as `Volume.reoriented` leaves them. Raises `Decline`.
    """
    _refuse_an_impossible_scale(pet, suv_threshold)
    anatomy = examine(pet, suv_threshold, min_lesion_ml)
    avid = Voxels.at_least(pet, suv_threshold)
    return replace(_by_threshold(avid, anatomy.uptake, min_lesion_ml), anatomy=anatomy)


def without_organs(
    mask: TumourMask, pet: Volume, organs: Mapping[str, Voxels], thresholds: Thresholds
) -> TumourMask:
    """Return the mask with the uptake of a segmenter's organs set aside too.

    Uptake that the mask shows as doubtful stays so, but in such an organ it is not counted.
    """
    avid = Voxels.at_least(pet, thresholds.suv_threshold)
    unclaimed = avid - Voxels.union((r.voxels for r in mask.regions if not r.counted), avid.grid)
    doubtful = mask.union(doubtful=True, counted=True)
    uptake = list(mask.regions)
    for name, organ in organs.items():
        taken = unclaimed & organ
        if len(taken):
            taken |= _spill(unclaimed - taken, taken, organ)
            uptake.append(OrganUptake(name, taken - doubtful, doubtful=False, counted=False))
            uptake.append(OrganUptake(name, taken & doubtful, doubtful=True, counted=False))
            unclaimed -= taken
    return replace(_by_threshold(avid, uptake, thresholds.min_lesion_ml), anatomy=mask.anatomy)


def with_lesions(mask: TumourMask, lesions: Voxels, min_lesion_ml: float) -> TumourMask:
    """Return the mask with a segmenter's lesions in place of its own.

    The segmenter decides what is counted. Where the mask disagrees, a doubt is shown: on a lesion
    that the segmenter has missed, and on an organ that it has counted.
    """
    unmarked = mask.lesions - lesions
    edges = unmarked.touching(lesions)
    regions = [replace(r, voxels=r.voxels - lesions) for r in mask.regions if not r.counted]
    for region in (region for region in mask.regions if not region.doubtful):
        disputed = (region.voxels & lesions).without_specks(min_lesion_ml)
        regions.append(OrganUptake(region.organ, disputed, doubtful=True, counted=True))
    regions.append(OrganUptake(LESION_EDGES, edges, doubtful=False, counted=False))
    regions.append(OrganUptake(UNMARKED, unmarked - edges, doubtful=True, counted=False))
    kept = tuple(region for region in regions if len(region.voxels))
    return replace(mask, avid=mask.avid | lesions, lesions=lesions, regions=kept)


def _by_threshold(avid: Voxels, uptake: Iterable[OrganUptake], min_lesion_ml: float) -> TumourMask:
    """Count the components of `avid` that are large enough once the organs have been taken out."""
    uptake = tuple(uptake)
    uncounted = Voxels.union((region.voxels for region in uptake if not region.counted), avid.grid)
    lesions = (avid - uncounted).without_specks(min_lesion_ml)
    regions = []
    for region in uptake:
        voxels = region.voxels & lesions if region.counted else region.voxels
        if region.doubtful:  # Less could not be a lesion by itself, so it puts TMTV in no doubt.
            voxels = voxels.without_specks(min_lesion_ml)
        if len(voxels):
            regions.append(replace(region, voxels=voxels))
    return TumourMask(avid, lesions, tuple(regions))


def _spill(avid: Voxels, organ_uptake: Voxels, organ: Voxels) -> Voxels:
    """Return the voxels of `avid` that are the blurred rim of an organ's uptake.

    The rim lies close to the organ. Where a mass adjoins it, they are parted half-way across it.
    """
    adjoining = avid.touching(organ_uptake)
    if not len(adjoining):
        return adjoining
    rim = adjoining & organ.dilated(SPILL_MM)
    return rim - (adjoining - rim).dilated(SPILL_MM / 2)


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
