"""Measures the volume, uptake and spread of lesions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from inference.imaging.spheres import sphere_means
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels

PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)  # Of a 1 mL sphere


@dataclass(frozen=True)
class LesionValues:
    """The measurements of one connected set of voxels."""

    volume_ml: float
    suv_max: float
    suv_mean: float
    suv_peak: float
    centroid_lps: np.ndarray
    hottest: np.ndarray  # The index of the voxel with SUVmax

    @property
    def tlg_g(self) -> float:
        """The total lesion glycolysis is the volume times the mean SUV."""
        return self.volume_ml * self.suv_mean


@dataclass(frozen=True)
class Burden:
    """All counted voxels, and the lesions that they form."""

    voxels: Voxels
    lesions: tuple[LesionValues, ...]  # Largest first

    @property
    def tmtv_ml(self) -> float:
        """The total metabolic tumour volume is the volume of all counted voxels."""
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


def measure(pet: Volume, voxels: Voxels) -> Burden:
    """Measure the voxels on the PET, taking each 26-connected component as one lesion."""
    index = np.array(voxels.index)
    suv, peaks = pet.array[voxels.index], sphere_means(pet, index, PEAK_RADIUS_MM)
    lesions = tuple(
        LesionValues(
            volume_ml=len(members) * pet.grid.voxel_ml,
            suv_max=float(suv[members].max()),
            suv_mean=float(suv[members].mean(dtype=float)),
            suv_peak=float(peaks[members].max()),
            centroid_lps=pet.grid.to_patient(index[:, members].mean(axis=1)),
            hottest=index[:, members[suv[members].argmax()]],
        )
        for members in voxels.groups()
    )
    return Burden(voxels, lesions)
