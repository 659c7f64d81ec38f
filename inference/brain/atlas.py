"""The anatomy of MNI space, computed from the ICBM152 2009a tissue maps that nilearn ships."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from statistics import NormalDist

import nibabel
import numpy as np

from inference.brain.sampling import (
    FWHM_PER_SIGMA,
    along_axes,
    axes_lps,
    gaussian_matrix,
    smoothed,
)
from inference.imaging.volume import Grid, Volume

MNI = Grid.axial((101, 121, 105), (2, 2, 2), (-104, -102, -88))
"""Holds the whole head with some air around it, and the voxel centres of the standard masks."""

CENTRE_LPS = np.array([0, 19, 12.0])
"""The middle of the cranium."""

_SIZE = 0.98
"""Brains that SPM has normalised, for which the standard masks were drawn, are this much smaller
than the 2009a brain. Measured on four group averages, as 0.95 to 1.00 by axis."""

_MAP = "nilearn/datasets/data/mni_icbm152_{}_tal_nlin_sym_09a_converted.nii.gz"


@dataclass(frozen=True)
class Atlas:
    """Fractions of each voxel of `MNI`."""

    grey: np.ndarray
    white: np.ndarray
    brain: np.ndarray  # Bool: with the ventricles and sulci


def mni_axes(grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distance from the midline, and MNI y (forwards) and z (upwards), to broadcast over `grid`."""
    left, back, up = axes_lps(grid)
    return np.abs(left), -back, up


def ramp(distance_mm: np.ndarray, width_mm: float = 4) -> np.ndarray:
    """A soft edge: 0 well below zero, 1 well above."""
    return np.clip(0.5 + distance_mm / width_mm, 0, 1)


def ellipsoid(grid: Grid, centre_mm: tuple[float, ...], radii_mm: tuple[float, ...]) -> np.ndarray:
    """The squared radius in a mirrored pair of ellipsoids: under 1 inside them."""
    x, y, z = (
        ((axis - centre) / radius) ** 2
        for axis, centre, radius in zip(mni_axes(grid), centre_mm, radii_mm, strict=True)
    )
    return x + y + z


def blob(
    grid: Grid, centre_mm: tuple[float, ...], radii_mm: tuple[float, ...], edge_mm: float = 4
) -> np.ndarray:
    """A mirrored pair of ellipsoids with a soft edge."""
    return ramp(min(radii_mm) * (1 - np.sqrt(ellipsoid(grid, centre_mm, radii_mm))), edge_mm)


def distance_outside(mask: Volume, sigma_mm: float, spacing_mm: float = 0) -> np.ndarray:
    """Signed millimetres from a smoothed surface, as a blurred edge is a normal distribution."""
    blurred = smoothed(mask, sigma_mm * FWHM_PER_SIGMA, spacing_mm).array
    depths_mm = np.linspace(-4 * sigma_mm, 4 * sigma_mm, 200)
    levels = [NormalDist(0, sigma_mm).cdf(depth) for depth in depths_mm]
    return np.interp(blurred, levels, -depths_mm).astype(np.float32)


@cache
def atlas() -> Atlas:
    grey, white = _read("gm"), _read("wm")
    tissue = smoothed(Volume(grey + white, MNI), 8).array
    deep = ellipsoid(MNI, (0, -18, 12), (42, 58, 30)) < 1
    return Atlas(grey, white, (tissue > 0.4) | deep)


def ventricle_distance_mm(grid: Grid) -> np.ndarray:
    """From the lateral ventricles, on a part of `MNI`. No point counts as farther than 30 mm."""
    anatomy, (x, y, z) = atlas(), mni_axes(MNI)
    # Without the cisterns in the midline and under the splenium
    around = (
        (ellipsoid(MNI, (12, -14, 14), (22, 48, 18)) < 1)
        & (x > 2)
        & ((x > 14) | (z > 8) | (y > -20))
    )
    squared = np.where(around & (anatomy.grey + anatomy.white < 0.3), np.float32(0), 30**2)
    # A distance transform, an axis at a time: importing SciPy's would slow a cold start.
    for axis, (old, new) in enumerate(zip(axes_lps(MNI)[::-1], axes_lps(grid)[::-1], strict=True)):
        planes = np.moveaxis(squared, axis, 0)
        nearest = np.full((new.size, *planes.shape[1:]), 30**2, np.float32)
        for place, plane in zip(old.ravel(), planes, strict=True):
            if plane.min() < 30**2:
                np.minimum(nearest, plane + (new.reshape(-1, 1, 1) - place) ** 2, out=nearest)
        squared = np.moveaxis(nearest, 0, axis)
    return np.sqrt(squared)


def _read(tissue: str) -> np.ndarray:
    # By path, since importing nilearn takes longer than the whole analysis.
    image = nibabel.Nifti1Image.from_filename(
        str(distribution("nilearn").locate_file(_MAP.format(tissue)))
    )
    ras = np.asarray(image.dataobj)[::2, ::2, ::2]
    lps = ras[::-1, ::-1].T.astype(np.float32) / ras.max()
    # The maps start at L −98, P −98 and S −72.
    padded = np.pad(lps[:93], ((8, 0), (2, 2), (3, 3)))
    shrink = [
        gaussian_matrix(n, (middle + (np.arange(n) - middle) / _SIZE).clip(0, n - 1), 1.2)
        for n, middle in zip(MNI.shape, MNI.to_index(CENTRE_LPS), strict=True)
    ]
    return along_axes(padded, shrink)
