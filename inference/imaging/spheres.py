"""The mean of an image in a sphere, with each voxel weighted by its share of the sphere."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from inference.imaging.volume import Volume

_SAMPLES_PER_BATCH = 200_000  # Keeps the index arrays to a few megabytes.
_SAMPLES_PER_RADIUS = 40


def sphere_means(image: Volume, centres: np.ndarray, radius_mm: float) -> np.ndarray:
    """Return the mean of a sphere around each voxel whose index is a column of `centres`.

    The part of a sphere that lies outside the image is left out of its mean.
    """
    offsets, weights = _sphere_weights(tuple(image.grid.spacing_mm.round(4)), radius_mm)
    last = np.subtract(image.grid.shape, 1)[:, None, None]
    means = np.empty(centres.shape[1])
    batch = _SAMPLES_PER_BATCH // len(weights) + 1
    for start in range(0, len(means), batch):
        index = centres[:, start : start + batch, None] + offsets[:, None]
        nearest = index.clip(0, last)
        inside = (nearest == index).all(axis=0)
        sums = (image.array[tuple(nearest)] * inside) @ weights
        means[start : start + batch] = sums / (inside @ weights)
    return means


@lru_cache(maxsize=16)
def _sphere_weights(
    spacing_mm: tuple[float, ...], radius_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of the voxels that a sphere meets, and a weight for each one's share."""
    half = np.ceil(radius_mm / np.array(spacing_mm) - 0.5).astype(int)
    # The chords along the first axis are exact. They are sampled finely across the other two.
    fine = int(np.ceil(_SAMPLES_PER_RADIUS * max(spacing_mm[1:]) / radius_mm))
    rows, columns = (
        ((np.arange((2 * n + 1) * fine) + 0.5) / fine - n - 0.5) * step
        for n, step in zip(half[1:], spacing_mm[1:], strict=True)
    )
    chord = np.sqrt((radius_mm**2 - rows[:, None] ** 2 - columns**2).clip(0))
    edges = (np.arange(-half[0], half[0] + 2) - 0.5) * spacing_mm[0]
    lengths = np.diff(np.clip(edges[:, None, None], -chord, chord), axis=0)
    shares = lengths.reshape(len(lengths), -1, fine, 2 * half[2] + 1, fine).mean(axis=(2, 4))
    return (np.argwhere(shares > 0) - half).T, shares[shares > 0]
