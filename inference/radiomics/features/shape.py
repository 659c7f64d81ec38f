"""Computes the features of a lesion's size and form."""

from __future__ import annotations

import numpy as np
from skimage.measure import marching_cubes

from inference.errors import Decline
from inference.imaging.volume import Grid, Volume
from inference.radiomics.features.jit import compiled

MAX_SURFACE_FACES = 1_000_000


def shape(outline: np.ndarray, grid: Grid, ibsi_moments: bool) -> dict[str, float]:
    """Return the shape features of a mask that has at least two voxels and is a box of `grid`."""
    to_mm = grid.affine[:3, :3]
    vertices, faces = _mesh(outline)
    points_mm = vertices @ to_mm.T
    a, b, c = points_mm[faces.T]
    normals = np.cross(b - a, c - a)
    area = np.sqrt(np.vecdot(normals, normals)).sum() / 2
    volume = abs(np.vdot(a, normals)) / 6

    voxels = np.count_nonzero(outline)
    covariance = to_mm @ _scatter_matrix(outline) @ to_mm.T / (voxels - ibsi_moments)
    variances = np.linalg.eigvalsh(covariance)
    least, minor, major = 4 * np.sqrt(variances * (variances > 1e-12 * variances[2]) + 0.0)
    return {
        "Elongation": minor / major,
        "Flatness": least / major,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": _diameter(points_mm, vertices[:, 1]),
        "Maximum2DDiameterRow": _diameter(points_mm, vertices[:, 2]),
        "Maximum2DDiameterSlice": _diameter(points_mm, vertices[:, 0]),
        "Maximum3DDiameter": _diameter(points_mm, np.zeros(len(vertices))),
        "MeshVolume": volume,
        "MinorAxisLength": minor,
        "Sphericity": (36 * np.pi * volume**2) ** (1 / 3) / area,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "VoxelVolume": voxels * grid.voxel_ml * 1000,
    }


def diameter_mm(mask: Volume) -> float:
    """Return the largest distance between two points of a mask's surface."""
    vertices, _ = _mesh(mask.array)
    return _diameter(vertices @ mask.grid.affine[:3, :3].T, np.zeros(len(vertices)))


def _scatter_matrix(outline: np.ndarray) -> np.ndarray:
    """Return the summed products of the voxels' centred indices, without listing the voxels."""
    scatter = np.empty((3, 3))
    for along, i, j in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
        counts = outline.sum(along)
        rows, columns = counts.sum(1), counts.sum(0)
        u, v = (np.r_[: len(n)] - np.average(np.r_[: len(n)], weights=n) for n in (rows, columns))
        scatter[i, i], scatter[j, j] = rows @ u**2, columns @ v**2
        scatter[i, j] = scatter[j, i] = u @ counts @ v
    return scatter


def _mesh(outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask's surface: the vertices as array indices, and the triangles between them."""
    padded = np.pad(outline, 1)
    if sum(np.count_nonzero(np.diff(padded, axis=axis)) for axis in range(3)) > MAX_SURFACE_FACES:
        raise Decline(
            f"The contour's surface has over {MAX_SURFACE_FACES:,} voxel faces. "
            "Draw the lesion as a solid region.",
            "contour_too_ragged",
        )
    vertices, faces = marching_cubes(padded, 0.5, method="lorensen")[:2]
    return vertices.astype(float), faces


def _diameter(points: np.ndarray, plane: np.ndarray) -> float:
    """Return the largest distance between two points that have the same value of `plane`.

    Those values are multiples of one half, as the indices of a mesh's vertices are.
    """
    group = np.rint(2 * plane).astype(np.intp)
    sizes = np.bincount(group)
    centres = np.array([np.bincount(group, along) for along in points.T]) / np.maximum(sizes, 1)
    offsets = points - centres.T[group]
    radii = np.sqrt(np.vecdot(offsets, offsets))
    order = np.argsort(group * (radii.max() + 1) - radii)
    return _farthest_distance(points[order], radii[order], sizes.cumsum()[group[order]])


@compiled
def _farthest_distance(points: np.ndarray, radii: np.ndarray, ends: np.ndarray) -> float:
    """Return the largest distance between two points of the same group.

    Point i's group stops at `ends[i]`. Within a group, `radii` (the distances from its centre)
    fall, so the triangle inequality soon ends the search.
    """
    best = 0.0
    for i in range(len(points)):
        for j in range(i + 1, ends[i]):
            if radii[i] + radii[j] <= best:
                break
            square = 0.0
            for axis in range(3):
                square += (points[i, axis] - points[j, axis]) ** 2
            if square > best * best:
                best = np.sqrt(square)
    return best
