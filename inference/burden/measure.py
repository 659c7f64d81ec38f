"""Measures the volume, uptake and spread of lesions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from inference.burden.diameters import Diameters, diameters
from inference.imaging.spheres import sphere_means
from inference.imaging.volume import Box, Volume
from inference.imaging.voxels import Voxels

PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)  # SUVpeak is the mean of a 1 mL sphere.
RELATIVE_THRESHOLD = 0.41  # Of a lesion's SUVmax: Meignan, Eur J Nucl Med 2014;41:1113
RELATIVE_REACH_MM = 15.0  # How far beyond a lesion's outline its 41% contour is followed


@dataclass(frozen=True, eq=False)
class MeasuredRegion:
    """Some voxels of a PET, at least one. Each measurement is made when it is first read."""

    pet: Volume
    voxels: Voxels
    set_aside: Voxels | None = None  # The normal uptake of organs, which is kept out of SUVpeak

    @cached_property
    def suv(self) -> np.ndarray:
        """The SUV of each voxel."""
        return self.pet.array[self.voxels.index]

    @property
    def volume_ml(self) -> float:
        """The volume of the voxels."""
        return self.voxels.volume_ml

    @cached_property
    def suv_max(self) -> float:
        """The SUV of the hottest voxel."""
        return float(self.suv.max())

    @cached_property
    def suv_mean(self) -> float:
        """The mean SUV of the voxels."""
        return float(self.suv.mean(dtype=float))

    @cached_property
    def suv_peak(self) -> float:
        """The highest mean of a 1 mL sphere that is centred on one of the voxels.

        The sphere leaves out other uptake: what is set aside, and what is hotter than SUVmax.
        """
        grid = self.pet.grid
        box, is_own = self.voxels.boxed(np.ceil(PEAK_RADIUS_MM / grid.spacing_mm).astype(int))
        near = self.pet.crop(box)
        is_other = near.array > self.suv_max
        if self.set_aside is not None:
            is_other |= _mask_in(box, self.set_aside) & ~is_own
        centres = np.array(np.nonzero(is_own))
        means = sphere_means(near.with_array(near.array * ~is_other), centres, PEAK_RADIUS_MM)
        if is_other.any():
            means /= sphere_means(near.with_array(~is_other), centres, PEAK_RADIUS_MM)
        return min(float(means.max()), self.suv_max)  # Rounding can lift an even region's mean.

    @property
    def tlg_g(self) -> float:
        """The total lesion glycolysis, which is the volume times the mean SUV."""
        return self.volume_ml * self.suv_mean

    @cached_property
    def diameters(self) -> Diameters:
        """The size of the outline. The PET's first axis must run along the patient."""
        return diameters(self.voxels)

    @cached_property
    def centroid_lps(self) -> np.ndarray:
        """The unweighted centre of the voxels, which may lie outside them."""
        return self.pet.grid.to_patient(np.mean(self.voxels.index, axis=1))

    @cached_property
    def hottest(self) -> np.ndarray:
        """The index of the hottest voxel. Of equals, it is the one nearest to the centroid."""
        equals = np.transpose(self.voxels[self.suv == self.suv.max()].index)
        offsets = self.pet.grid.to_patient(equals) - self.centroid_lps
        return equals[np.linalg.norm(offsets, axis=1).argmin()]


def _mask_in(box: Box, voxels: Voxels) -> np.ndarray:
    """Return which voxels of a box are among `voxels`."""
    start, stop = np.array([(part.start, part.stop) for part in box]).T
    per_slice = np.prod(voxels.grid.shape[1:])
    first, last = np.searchsorted(voxels.flat, (start[0] * per_slice, stop[0] * per_slice))
    index = np.transpose(np.unravel_index(voxels.flat[first:last], voxels.grid.shape))
    mask = np.zeros(stop - start, bool)
    mask[tuple((index[((index >= start) & (index < stop)).all(axis=1)] - start).T)] = True
    return mask


@dataclass(frozen=True)
class Burden:
    """All counted voxels, and the lesions that they form."""

    voxels: Voxels
    lesions: tuple[MeasuredRegion, ...]  # The largest comes first.

    @property
    def tmtv_ml(self) -> float:
        """The total metabolic tumour volume, which is the volume of all counted voxels."""
        return self.voxels.volume_ml

    def features(self) -> dict[str, float]:
        """Return the totals by name. With no lesion, SUVs and distances are left out, not 0."""
        lesions = self.lesions
        tlg_g = sum(lesion.tlg_g for lesion in lesions)
        values = {"tmtv_ml": self.tmtv_ml, "tlg_g": float(tlg_g), "lesion_count": len(lesions)}
        if not lesions:
            return values
        centroids = np.array([lesion.centroid_lps for lesion in lesions])
        farthest_mm = [float(cdist(centroid[None], centroids).max()) for centroid in centroids]
        return values | {
            "suv_max": max(lesion.suv_max for lesion in lesions),
            "suv_peak": max(lesion.suv_peak for lesion in lesions),
            "suv_mean": tlg_g / self.tmtv_ml,
            "dmax_bulk_mm": farthest_mm[0],
            "dmax_mm": max(farthest_mm),
        }


def measure(
    pet: Volume, voxels: Voxels, set_aside: Voxels | None = None, earlier: Burden | None = None
) -> Burden:
    """Measure the voxels on the PET, taking each 26-connected component as one lesion.

    A lesion that an `earlier` burden of the same PET has too is not measured again.
    """
    known = {one.voxels.flat.tobytes(): one for one in earlier.lesions} if earlier else {}
    parts = voxels.components()
    lesions = (
        known.get(part.flat.tobytes()) or MeasuredRegion(pet, part, set_aside) for part in parts
    )
    return Burden(voxels, tuple(lesions))


def relative_contour(lesion: MeasuredRegion, threshold: float | None) -> Voxels:
    """Return a lesion's voxels by the other customary rule: 41% of its own SUVmax.

    For a faint lesion that level lies below the `threshold` at which lesions were outlined. The
    contour then also takes in the fainter voxels that adjoin the lesion, unless the whole
    background passes the level. With no threshold, it stays within the outline.
    """
    level, grid = RELATIVE_THRESHOLD * lesion.suv_max, lesion.pet.grid
    within = lesion.voxels[lesion.suv >= level]
    if threshold is None or level >= threshold:
        return within
    reach = np.maximum(np.rint(RELATIVE_REACH_MM / grid.spacing_mm), 1).astype(int)
    box, inside = within.boxed(reach)
    suv = lesion.pet.array[box]
    near = ndimage.maximum_filter(inside, 2 * reach + 1)
    rim = near & ~ndimage.maximum_filter(inside, 2 * reach - 1)
    if not rim.any() or np.median(suv[rim]) >= level:
        return within
    # Other avid voxels belong to an organ or to another focus, or a reader has dropped them.
    labels, _ = ndimage.label(inside | (near & (suv >= level) & (suv < threshold)))
    grown = np.isin(labels, np.unique(labels[inside]))
    return Voxels.of_mask(Volume(grown, grid.crop(box)), grid)
