"""Finds the head in a field of view that may hold the neck, the shoulders or the whole body."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.brain.sampling import every, smoothed
from inference.errors import Decline
from inference.imaging.volume import Volume, bounding_box

LARGEST_VOXEL_MM = 7
"""Larger voxels cannot tell the cortex from its white matter."""
CRANIUM_MM = 130
"""The distance from the vertex to about the floor of the posterior fossa."""
FAINTEST_BRAIN = 0.06
"""The least share of the body's typical activity that a brain has.

A brain with little amyloid can have a tenth of the liver's uptake.
"""
HEAD_EDGE = 0.35
"""The share of the brain's typical activity at which the head ends."""
HEAD_RADIUS_MM = 145
STRAY_ML = 20
"""This much activity above the head may be a marker, or noise in the last slices."""


@dataclass(frozen=True)
class Head:
    """The part of a PET that holds the head."""

    volume: Volume  # Cropped to the head, and scaled so that its brain is near 1
    centre_lps: np.ndarray


def find_head(pet: Volume) -> Head:
    """Return the head, which is taken to be the top of the patient.

    A hotter liver further down therefore does not matter.
    """
    if pet.grid.spacing_mm.max() > LARGEST_VOXEL_MM:
        raise Decline(
            f"The PET's voxels are {pet.grid.spacing_mm.max():.1f} mm long (limit "
            f"{LARGEST_VOXEL_MM}). Send the reconstruction with thin slices.",
            "voxels_too_large",
        )
    coarse = smoothed(pet.crop(every(pet.grid, 4)), 14, 7)
    activity = coarse.array.ravel().clip(0)
    points = coarse.grid.to_patient(np.indices(coarse.grid.shape).reshape(3, -1).T)
    if not activity.any():
        raise Decline(
            "The PET holds no activity. Send the reconstructed brain series.", "no_activity"
        )
    top_mm = _top_mm(points, activity > FAINTEST_BRAIN * _typical(activity), coarse.grid.voxel_ml)
    level = _typical(activity[points[:, 2] > top_mm - CRANIUM_MM])
    top_mm = _top_mm(points, activity > HEAD_EDGE * level, coarse.grid.voxel_ml)
    cranium = (activity > HEAD_EDGE * level) & (points[:, 2] > top_mm - CRANIUM_MM)
    centre = np.median(points[cranium], axis=0)

    near = np.linalg.norm(points - centre, axis=1) < HEAD_RADIUS_MM
    corners = coarse.crop(bounding_box(near.reshape(coarse.grid.shape))).grid.corners_lps
    index = pet.grid.to_index(corners)
    reach = 7 / pet.grid.spacing_mm
    low, high = (index.min(axis=0) - reach).clip(0), index.max(axis=0) + reach + 1
    head = pet.crop(tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True)))
    # Slices of zeros are padding, and must not count as seen.
    head = head.crop(bounding_box(head.array != 0))
    return Head(head.with_array(np.divide(head.array, np.float32(level), order="C")), centre)


def _typical(activity: np.ndarray) -> float:
    """Return the level above which half of all activity lies. Air does not affect it."""
    ordered = np.sort(activity)
    total = ordered.cumsum(dtype=float)
    return float(ordered[np.searchsorted(total, total[-1] / 2)])


def _top_mm(points: np.ndarray, body: np.ndarray, voxel_ml: float) -> float:
    """Return the height at which the body ends, ignoring the topmost `STRAY_ML`."""
    heights = np.sort(points[body, 2])
    return float(heights[max(len(heights) - 1 - int(STRAY_ML / voxel_ml), 0)])
