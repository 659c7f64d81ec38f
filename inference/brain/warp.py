"""A smooth displacement of MNI space: a sum of low-frequency cosines.

Ashburner and Friston 1999, Human Brain Mapping 7:254, as SPM uses it.
"""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np

from inference.brain.atlas import MNI
from inference.brain.sampling import along_axes, axes_lps
from inference.imaging.volume import Grid

ORDERS = (6, 7, 6)
SHAPE = (3, *ORDERS)
"""The shape of a warp's coefficients: for each of L, P and S, the cosines along three axes."""

_LOW_MM = MNI.affine[:3, 3][::-1]
_EXTENT_MM = (np.array(MNI.shape) - 1) * MNI.spacing_mm
_FREQUENCIES = [np.arange(n) * np.pi / size for n, size in zip(ORDERS, _EXTENT_MM, strict=True)]


def displacement_mm(coefficients: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the displacement of each voxel of `grid`, as 3 × voxels."""
    return along_axes(coefficients.astype(np.float32), _cosines(grid)).reshape(3, -1)


def project(forces: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the force on each coefficient, given a force on each voxel.

    This is the transpose of `displacement_mm`.
    """
    return along_axes(forces.reshape(3, *grid.shape), [c.T for c in _cosines(grid)]).ravel()


def normal_matrix(gradients: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the Gauss-Newton matrix JᵀJ of an image with these gradients (3 × voxels)."""
    pairs = [np.einsum("vi,vj->ijv", c, c).reshape(-1, len(c)) for c in _cosines(grid)]
    count = int(np.prod(ORDERS))
    matrix = np.empty((3, count, 3, count))
    for a, b in combinations_with_replacement(range(3), 2):
        block = along_axes((gradients[a] * gradients[b]).reshape(grid.shape), pairs)
        block = block.reshape(np.repeat(ORDERS, 2)).transpose(0, 2, 4, 1, 3, 5)
        matrix[a, :, b] = matrix[b, :, a] = block.reshape(count, count)
    return matrix.reshape(3 * count, -1)


def stretching() -> np.ndarray:
    """Return the mean squared strain that each coefficient causes at 1 mm (membrane energy)."""
    z, y, x = np.ix_(*_FREQUENCIES)
    return np.broadcast_to(z**2 + y**2 + x**2, SHAPE).ravel()


def _cosines(grid: Grid) -> list[np.ndarray]:
    """Return the cosines of each axis, as voxels × orders, with a mean square of 1 over `MNI`."""
    return [
        (np.cos(np.outer(axis - low, waves)) * np.where(waves > 0, 2**0.5, 1)).astype(np.float32)
        for axis, low, waves in zip(axes_lps(grid)[::-1], _LOW_MM, _FREQUENCIES, strict=True)
    ]
