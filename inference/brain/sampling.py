"""Smooths and resamples volumes by matrix products, which is faster than filtering."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from inference.imaging.volume import Box, Grid, Volume

FWHM_PER_SIGMA = 2.3548
"""The full width at half maximum of a Gaussian, in standard deviations."""


def along_axes(array: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each of the last three axes by its own matrix (new length × old length)."""
    *lead, slices, rows, columns = array.shape
    flat = matrices[0] @ array.reshape(*lead, slices, rows * columns)
    return matrices[1] @ flat.reshape(*lead, -1, rows, columns) @ matrices[2].T


def gaussian_matrix(length: int, at: np.ndarray, fwhm: float) -> np.ndarray:
    """Return the weights that smooth an axis and read it `at` the given fractional indices.

    Each row sums to 1, so the edges of the image keep their brightness.
    """
    sigma = max(fwhm / FWHM_PER_SIGMA, 0.1)
    exponent = 0.5 * ((at[:, None] - np.arange(length)) / sigma) ** 2
    # Cut off, since products of denormal numbers are very slow.
    weights = np.where(exponent < 14, np.exp(-exponent), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def every(grid: Grid, spacing_mm: float) -> Box:
    """Return the strided box that thins `grid` to voxels at most `spacing_mm` apart."""
    steps = np.maximum(np.floor(spacing_mm / grid.spacing_mm + 0.01), 1).astype(int)
    return tuple(
        slice((n - 1) % step // 2, None, step) for n, step in zip(grid.shape, steps, strict=True)
    )


def smoothed(volume: Volume, fwhm_mm: float, spacing_mm: float = 0) -> Volume:
    """Return the volume blurred by a Gaussian, and thinned to `spacing_mm` if it is finer."""
    grid = volume.grid
    box = every(grid, spacing_mm)
    matrices = [
        gaussian_matrix(n, np.arange(n)[part], fwhm_mm / size)
        for n, part, size in zip(grid.shape, box, grid.spacing_mm, strict=True)
    ]
    return Volume(along_axes(volume.array.astype(np.float32, copy=False), matrices), grid.crop(box))


def axes_lps(grid: Grid) -> tuple[np.ndarray, ...]:
    """Return the L, P and S coordinates of an axial grid, shaped to broadcast over it."""
    z, y, x = np.ogrid[tuple(slice(n) for n in grid.shape)]
    return tuple(
        (origin + size * index).astype(np.float32)
        for origin, size, index in zip(
            grid.affine[:3, 3], grid.spacing_mm[::-1], (x, y, z), strict=True
        )
    )


def points_lps(grid: Grid) -> np.ndarray:
    """Return the voxel centres of an axial grid, as an array of 3 × voxels."""
    return np.stack(np.broadcast_arrays(*axes_lps(grid))).reshape(3, -1)


def sample(volume: Volume, points: np.ndarray, affine: ArrayLike) -> np.ndarray:
    """Interpolate the volume at the places to which `affine` takes `points` (3 × n).

    Places outside the volume get NaN.
    """
    to_index = (np.linalg.inv(volume.grid.affine) @ affine).astype(np.float32)
    index = to_index[:3, :3] @ points.astype(np.float32, copy=False)
    index += to_index[:3, 3:]
    values = ndimage.map_coordinates(volume.array, index, np.float32, order=1, mode="nearest")
    limits = np.array(volume.grid.shape, np.float32)[:, None] - 0.5
    values[((index < -0.5) | (index > limits)).any(axis=0)] = np.nan
    return values
