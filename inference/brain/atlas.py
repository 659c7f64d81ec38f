"""The anatomy of MNI space, computed from the ICBM152 2009a tissue maps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import NormalDist

import numpy as np
from scipy.ndimage import distance_transform_edt

from inference.brain.sampling import (
    FWHM_PER_SIGMA,
    along_axes,
    axes_lps,
    every,
    gaussian_matrix,
    smoothed,
)
from inference.imaging.volume import Grid, Volume

MNI = Grid.axial((101, 121, 105), (2, 2, 2), (-104, -102, -88))
"""The grid of MNI space. It holds the whole head, on the voxel centres of the standard masks."""

CENTRE_LPS = np.array([0, 19, 12.0])
"""The middle of the cranium."""

_SIZE = 0.98
"""Brains that SPM has normalised, for which the standard masks were drawn, are this much smaller
than the 2009a brain. Measured on four group averages, as 0.95 to 1.00 by axis."""

_MAPS = Path(__file__).with_name("icbm152.npz")
"""The grey and white matter at 2 mm. icbm152.txt has their source and licence."""


@dataclass(frozen=True)
class Atlas:
    """The share of grey and of white matter in each voxel of `MNI`, and where the brain is."""

    grey: np.ndarray
    white: np.ndarray
    brain: np.ndarray  # Bool: with the ventricles and sulci


def mni_axes(grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distance from the midline, and MNI y (forwards) and z (upwards).

    The arrays broadcast over `grid`.
    """
    left, back, up = axes_lps(grid)
    return np.abs(left), -back, up


def ramp(distance_mm: np.ndarray, width_mm: float = 4) -> np.ndarray:
    """Return a soft edge: 0 well below a distance of zero, and 1 well above it."""
    return np.clip(0.5 + distance_mm / width_mm, 0, 1)


def ellipsoid(grid: Grid, centre_mm: tuple[float, ...], radii_mm: tuple[float, ...]) -> np.ndarray:
    """Return the squared relative radius in a mirrored pair of ellipsoids: under 1 inside them."""
    x, y, z = (
        ((axis - centre) / radius) ** 2
        for axis, centre, radius in zip(mni_axes(grid), centre_mm, radii_mm, strict=True)
    )
    return x + y + z


def blob(
    grid: Grid, centre_mm: tuple[float, ...], radii_mm: tuple[float, ...], edge_mm: float = 4
) -> np.ndarray:
    """Return an image that is 1 inside a mirrored pair of ellipsoids, with a soft edge."""
    return ramp(min(radii_mm) * (1 - np.sqrt(ellipsoid(grid, centre_mm, radii_mm))), edge_mm)


def distance_outside(mask: Volume, sigma_mm: float, spacing_mm: float = 0) -> np.ndarray:
    """Return each voxel's signed distance from the smoothed surface of a mask, in mm.

    It is read off the blurred mask, whose edge follows the normal distribution function.
    """
    blurred = smoothed(mask, sigma_mm * FWHM_PER_SIGMA, spacing_mm).array
    depths_mm = np.linspace(-4 * sigma_mm, 4 * sigma_mm, 200)
    levels = [NormalDist(0, sigma_mm).cdf(depth) for depth in depths_mm]
    return np.interp(blurred, levels, -depths_mm).astype(np.float32)


@cache
def atlas() -> Atlas:
    """Return the tissue maps on `MNI`."""
    grey, white = _read("grey"), _read("white")
    tissue = smoothed(Volume(grey + white, MNI), 8).array
    deep = ellipsoid(MNI, (0, -18, 12), (42, 58, 30)) < 1
    return Atlas(grey, white, (tissue > 0.4) | deep)


def ventricle_distance_mm(grid: Grid) -> np.ndarray:
    """Return the distance from the lateral ventricles on `grid`, a thinned `MNI`, up to 30 mm."""
    anatomy, (x, y, z) = atlas(), mni_axes(MNI)
    # Without the cisterns in the midline and under the splenium
    around = (
        (ellipsoid(MNI, (12, -14, 14), (22, 48, 18)) < 1)
        & (x > 2)
        & ((x > 14) | (z > 8) | (y > -20))
    )
    is_fluid = around & (anatomy.grey + anatomy.white < 0.3)
    distance_mm = distance_transform_edt(~is_fluid, MNI.spacing_mm).clip(max=30)
    return distance_mm[every(MNI, grid.spacing_mm[0])].astype(np.float32)


def _read(tissue: str) -> np.ndarray:
    """Return the ICBM152 map of "grey" or "white" on `MNI`, shrunk to the size of SPM's brains."""
    with np.load(_MAPS) as maps:
        lps = maps[tissue].astype(np.float32) / maps[tissue].max()
    # The maps start at L −98, P −98 and S −72.
    padded = np.pad(lps, ((8, 0), (2, 2), (3, 3)))
    shrink = [
        gaussian_matrix(n, (middle + (np.arange(n) - middle) / _SIZE).clip(0, n - 1), 1.2)
        for n, middle in zip(MNI.shape, MNI.to_index(CENTRE_LPS), strict=True)
    ]
    return along_axes(padded, shrink)
