"""Volumes, uptake and distances of lesions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels

PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)  # Of a 1 mL sphere


@dataclass(frozen=True)
class LesionValues:
    volume_ml: float
    suv_max: float
    suv_mean: float
    suv_peak: float
    centroid_lps: np.ndarray
    hottest: np.ndarray  # The index of the voxel with SUVmax

    @property
    def tlg_g(self) -> float:
        return self.volume_ml * self.suv_mean


@dataclass(frozen=True)
class Burden:
    voxels: Voxels
    lesions: tuple[LesionValues, ...]  # Largest first

    @property
    def tmtv_ml(self) -> float:
        return self.voxels.volume_ml

    def features(self) -> dict[str, float]:
        """With no lesion there is no SUV and no distance, rather than one of 0."""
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
    """Each 26-connected component is a lesion."""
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


def sphere_means(image: Volume, centres: np.ndarray, radius_mm: float) -> np.ndarray:
    """The mean, over what lies within the image, of a sphere at each column of indices."""
    offsets, weights = _sphere(tuple(image.grid.spacing_mm.round(4)), radius_mm)
    last = np.subtract(image.grid.shape, 1)[:, None, None]
    means = np.empty(centres.shape[1])
    batch = 200_000 // len(weights) + 1
    for start in range(0, len(means), batch):
        index = centres[:, start : start + batch, None] + offsets[:, None]
        nearest = index.clip(0, last)
        inside = (nearest == index).all(axis=0)
        sums = (image.array[tuple(nearest)] * inside) @ weights
        means[start : start + batch] = sums / (inside @ weights)
    return means


@lru_cache(maxsize=16)
def _sphere(spacing_mm: tuple[float, ...], radius_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The voxels that a sphere meets, and how much of each lies in it."""
    half = np.ceil(radius_mm / np.array(spacing_mm) - 0.5).astype(int)
    # Exact along the first axis, and sampled across it
    fine = int(np.ceil(40 * max(spacing_mm[1:]) / radius_mm))
    rows, columns = (
        ((np.arange((2 * n + 1) * fine) + 0.5) / fine - n - 0.5) * step
        for n, step in zip(half[1:], spacing_mm[1:], strict=True)
    )
    chord = np.sqrt((radius_mm**2 - rows[:, None] ** 2 - columns**2).clip(0))
    edges = (np.arange(-half[0], half[0] + 2) - 0.5) * spacing_mm[0]
    lengths = np.diff(np.clip(edges[:, None, None], -chord, chord), axis=0)
    shares = lengths.reshape(len(lengths), -1, fine, 2 * half[2] + 1, fine).mean(axis=(2, 4))
    return (np.argwhere(shares > 0) - half).T, shares[shares > 0]
